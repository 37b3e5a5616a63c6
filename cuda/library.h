// NVIDIA's libraries are loaded at run time, so that the program starts where there are none.
#pragma once

#include <stddef.h>

#include "base/error.h"

typedef struct {
    const char *name;
    void *pointer; // receives the function's address
} LibraryFunction;

// Given a list of functions, these declare the members of a struct and say how to fill `api`, a
// variable of it. The types come from NVIDIA's headers.
#define LIBRARY_MEMBER(name) __typeof__(name) *(name);
#define LIBRARY_FUNCTION(name) {#name, &api.name},

// Loads libSTEM.so.MAJOR for good.
Error *library_load(const char *stem, int major, const LibraryFunction *functions,
                    int count) MUST_CHECK;
