# For a project that keeps a copy of this folder as subprojects/tpool: dependency('tpool') finds it.
project('tpool', 'c', default_options: ['c_std=c11'], meson_version: '>= 0.54', version: run_command(
  'sh', '-c', 'sed -n "s/^#define TPOOL_VERSION_[A-Z]* //p" tpool.h | paste -sd.',
  check: true).stdout().strip())

sources = run_command('sh', '-c', 'echo *.c', check: true).stdout().split()
threads = dependency('threads')
library = static_library('tpool', sources, c_args: '-D_GNU_SOURCE', dependencies: threads,
  gnu_symbol_visibility: 'hidden')

# A copy, so that the private headers stay out of the project's way.
configure_file(input: 'tpool.h', output: 'tpool.h', copy: true)
meson.override_dependency('tpool', declare_dependency(link_with: library, dependencies: threads,
  compile_args: '-I' + meson.current_build_dir()))
