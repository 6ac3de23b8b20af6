// Calls the agent for each library that is loaded, after its relocation and before its
// constructors.
//
// dlopen itself cannot be wrapped: it takes the search path, $ORIGIN and the namespace from its
// return address, and libc loads libraries without calling it. But the loader releases its locks
// through a pointer to pthread_mutex_unlock, and the watch changes that pointer as it would an
// import. The loader does this for each dlopen:
//
//   lock(load)  lock(tls)  { map; lock(list); append; unlock(list) }...  relocate
//               unlock(tls)  run constructors  unlock(load)
//
// So a thread that releases the list's lock has changed the list, and it calls the listeners as it
// releases one of the other two. Either keeps every other thread from changing the list, so the
// listeners need no lock of the loader's, and cannot deadlock with the host over one.
#pragma once

#include <link.h>

#include <span>

namespace tailfin::agent {

// `modules` are all that are loaded, in the loader's order. Only the last `new_count` can be new.
using LoadListener = void (*)(std::span<const dl_phdr_info> modules, size_t new_count);

// Only the link thread calls these. Adding gives false if this loader cannot be watched. A listener
// may still be called just after it has been removed.
bool AddLoadListener(LoadListener listener);
void RemoveLoadListener(LoadListener listener);

}  // namespace tailfin::agent
