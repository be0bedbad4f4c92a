/* How much room there is where stdout goes. */
#pragma once

/* 0 for no limit. */
struct screen {
    int lines;
    int columns;
};

/* By LINES and COLUMNS, which `watch` sets, or else by the terminal. */
struct screen screen_measure(void);
