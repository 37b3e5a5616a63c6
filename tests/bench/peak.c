// Prints the fp32 operations a second of fused multiply-adds in registers, on all threads at once.
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"

#ifdef __x86_64__

enum { ROUNDS = 20000000, CHAINS = 12, TRIES = 5 };

#define EACH_CHAIN(instruction) ".irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction "\n.endr"
#define CHAIN_REGISTERS                                                                            \
    "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",       \
        "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"

// Returns the operations done.
static double multiply_and_add(int lanes) {
    __asm__ volatile("vzeroall" ::: CHAIN_REGISTERS);
    for (int round = 0; round < ROUNDS; round++)
        if (lanes == 16)
            __asm__ volatile(EACH_CHAIN("vfmadd231ps %%zmm14, %%zmm15, %%zmm\\r")::
                                 : CHAIN_REGISTERS);
        else
            __asm__ volatile(EACH_CHAIN("vfmadd231ps %%ymm14, %%ymm15, %%ymm\\r")::
                                 : CHAIN_REGISTERS);
    return 2.0 * ROUNDS * CHAINS * lanes;
}

int main(void) {
    if (!__builtin_cpu_supports("fma"))
        return 0;
    int lanes = __builtin_cpu_supports("avx512f") ? 16 : 8;
    double best = 0;
    for (int i = 0; i < TRIES; i++) {
        double start = clock_seconds(), operations = 0;
#pragma omp parallel reduction(+ : operations)
        operations += multiply_and_add(lanes);
        double rate = operations / (clock_seconds() - start);
        best = MAX(best, rate);
    }
    printf("%.0f\n", best);
    return 0;
}

#else

int main(void) {
    return 0; // the tables then leave out the share of the peak
}

#endif
