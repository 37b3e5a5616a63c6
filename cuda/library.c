#include "library.h"

#include <dlfcn.h>
#include <string.h>

#include "base/arena.h"

Error *library_load(const char *stem, int major, const LibraryFunction *functions, int count) {
    SCOPED_ARENA(arena);
    const char *name = arena_format(&arena, "lib%s.so.%d", stem, major);
    void *library = dlopen(name, RTLD_NOW);
    if (!library) {
        // NVIDIA's installers often leave the toolkit off the loader's path.
        const char *reason = arena_format(&arena, "%s", dlerror());
        library = dlopen(arena_format(&arena, "%s/%s", CUDA_LIBRARY_FOLDER, name), RTLD_NOW);
        if (!library)
            return error_new("cannot load %s (%s); install it, or add its folder to "
                             "LD_LIBRARY_PATH",
                             name, reason);
    }
    for (int i = 0; i < count; i++) {
        void *address = dlsym(library, functions[i].name);
        if (!address)
            return error_new("%s lacks %s; install the version that dnntrain was built with", name,
                             functions[i].name);
        memcpy(functions[i].pointer, &address, sizeof address);
    }
    return NULL;
}
