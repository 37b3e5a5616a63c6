// A thread that keeps MPI moving while transfers are under way and their owners compute.
#pragma once

// Adds to the number of such transfers. The first starts the thread.
void courier_add(int transfers);
void courier_stop(void);
