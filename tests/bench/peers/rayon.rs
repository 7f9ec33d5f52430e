//! Rayon.  Usage: rayon loops_*|spawn_*|roundtrip_loaded|behind_blocker|trickle
//! The drivers are those of bench.h. Loops and trees start on one of the two workers.
use rayon::prelude::*;
use std::ffi::{c_void, CString};
use std::os::raw::c_char;

const PIECES: usize = 16;
const SPIN_NS: i64 = 20_000;

type RangeFn = unsafe extern "C" fn(usize, usize, *mut c_void);
type TaskFn = unsafe extern "C" fn(*mut c_void);

#[repr(C)]
struct Node {
    children: *mut Node,
    child_count: u32,
    visits: u32,
}

#[repr(C)]
#[derive(Default)]
struct Future {
    state: u32,
    started: i64,
}

#[repr(C)]
struct Contestant {
    run_loop: extern "C" fn(usize, RangeFn, *mut c_void),
    tree: extern "C" fn(*mut Node),
    submit: extern "C" fn(TaskFn, *mut c_void),
    trip: extern "C" fn() -> i64,
}

extern "C" {
    fn bench_begin(workload: *const c_char, peer: *const c_char, variant: *const c_char);
    fn bench_program(workload: *const c_char, contestant: *const Contestant) -> bool;
    fn visit_node(node: *mut Node);
    fn future_run(future: *mut c_void);
    fn future_get(future: *mut Future, spin_ns: i64) -> i64;
}

// Pointers cross threads as numbers, which Rust lets a closure send.

extern "C" fn run_loop(count: usize, body: RangeFn, arg: *mut c_void) {
    let arg = arg as usize;
    (0..PIECES).into_par_iter().for_each(|i| unsafe {
        body(count * i / PIECES, count * (i + 1) / PIECES, arg as *mut c_void)
    });
}

fn grow(scope: &rayon::Scope, node: usize) {
    let node = node as *mut Node;
    unsafe {
        visit_node(node);
        for i in 0..(*node).child_count as usize {
            let child = (*node).children.add(i) as usize;
            scope.spawn(move |scope| grow(scope, child));
        }
    }
}

extern "C" fn tree(root: *mut Node) {
    let root = root as usize;
    rayon::scope(|scope| grow(scope, root));
}

extern "C" fn submit(task: TaskFn, arg: *mut c_void) {
    let arg = arg as usize;
    rayon::spawn(move || unsafe { task(arg as *mut c_void) });
}

extern "C" fn trip() -> i64 {
    let mut future = Future::default();
    let future = &mut future as *mut Future;
    submit(future_run, future as *mut c_void);
    unsafe { future_get(future, SPIN_NS) }
}

fn main() {
    let workload = std::env::args().nth(1).expect("a workload");
    let inside = workload.starts_with("loops_") || workload.starts_with("spawn_");
    let [workload, peer, variant] = [&workload, "rayon", ""].map(|s| CString::new(s).unwrap());
    rayon::ThreadPoolBuilder::new().num_threads(2).build_global().unwrap();
    let run = || unsafe {
        bench_begin(workload.as_ptr(), peer.as_ptr(), variant.as_ptr());
        bench_program(workload.as_ptr(), &Contestant { run_loop, tree, submit, trip })
    };
    assert!(if inside { rayon::scope(|_| run()) } else { run() });
}
