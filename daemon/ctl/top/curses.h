/* ncurses with wide characters. */
#pragma once

#define NCURSES_WIDECHAR 1
#include <ncurses.h>
