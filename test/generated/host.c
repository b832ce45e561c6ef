/* A store of a byte's old value leaves no trace, so it must be caught as it happens. A traced page is
 * read-only. When a store to it faults, the unwritten bytes that the instruction could reach are inverted,
 * the one instruction is let through, and those bytes must then still be inverted. */
#include "host.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { PAGE = 4096, WIDEST_STORE = 64, TRAP_FLAG = 0x100, TRACED_PAGES = 3 };

typedef struct traced_page {
  char *address;
  unsigned stores_left;
} traced_page;

static struct {
  char *base;
  const array_list *arrays;
  traced_page pages[TRACED_PAGES];
  traced_page *stepping; /* the page of the store that is being let through */
  char *store, before[WIDEST_STORE];
} state;

static void protect(char *pages, size_t size, page_access access) {
  static const int flags[] = {
      [NO_ACCESS] = PROT_NONE, [READ_ONLY] = PROT_READ, [READ_WRITE] = PROT_READ | PROT_WRITE};
  if (mprotect(pages, size, flags[access])) err(EXIT_FAILURE, "mprotect");
}

static _Noreturn void report(const char *address) {
  const array *nearest = arrays_find(state.arrays, address);
  const char *what = nearest ? "a store to a byte that no kernel writes" : "an access outside the arrays";
  for (int i = 0; i < state.arrays->count && !nearest; i++) {
    const array *it = &state.arrays->at[i];
    if (address >= it->low - SLOT_BYTES / 2 && address < it->high + SLOT_BYTES / 2) nearest = it;
  }
  if (nearest)
    dprintf(STDERR_FILENO, "%s: byte %td of %s, which has %zu\n", what, address - nearest->buffer->memory,
            nearest->buffer->name, nearest->buffer->bytes);
  else
    dprintf(STDERR_FILENO, "a segmentation fault: at %p\n", (const void *)address);
  _exit(EXIT_FAILURE);
}

static bool is_watched(size_t at) {
  return state.store + at < state.stepping->address + PAGE &&
         !arrays_count_written(state.arrays, state.store + at, 1);
}

static void on_fault(int signal, siginfo_t *info, void *context) {
  (void)signal;
  char *address = info->si_addr;
  traced_page *page = state.pages;
  while (page < state.pages + TRACED_PAGES &&
         !(page->stores_left && (size_t)(address - page->address) < PAGE))
    page++;
  if (page == state.pages + TRACED_PAGES) report(address);
  protect(page->address, PAGE, READ_WRITE);
  if (state.stepping) { /* The store spans two traced pages. */
    page->stores_left = 0;
    return;
  }
  state.stepping = page, state.store = address;
  for (size_t at = 0; at < WIDEST_STORE; at++)
    if (is_watched(at)) state.before[at] = address[at], address[at] = (char)~address[at];
  ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}

static void on_step(int signal, siginfo_t *info, void *context) {
  (void)signal, (void)info;
  if (!state.stepping) abort();
  ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
  for (size_t at = 0; at < WIDEST_STORE; at++) {
    if (!is_watched(at)) continue;
    if (state.store[at] != (char)~state.before[at]) report(state.store + at);
    state.store[at] = state.before[at];
  }
  if (--state.stepping->stores_left) protect(state.stepping->address, PAGE, READ_ONLY);
  state.stepping = NULL;
}

arena host_open(const array_list *arrays) {
  state.arrays = arrays;
  state.base = mmap(NULL, ARENA_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (state.base == MAP_FAILED) err(EXIT_FAILURE, "mmap");
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
  return (arena){.base = state.base, .page_bytes = PAGE, .protect = protect};
}

void host_trace(unsigned stores, unsigned *seed) {
  memset(state.pages, 0, sizeof state.pages);
  if (stores < TRACED_PAGES) return;
  /* A reservoir sample of the pages with both kinds of byte. Adjacent arrays share pages. */
  unsigned seen = 0;
  char *last = NULL;
  EACH (it, *state.arrays)
    for (char *page = it->low; page < it->high && it->written; last = page, page += PAGE) {
      size_t written = arrays_count_written(state.arrays, page, PAGE);
      if (page == last || !written || written == PAGE) continue;
      unsigned place = seen < TRACED_PAGES ? seen : rand_r(seed) % (seen + 1);
      if (place < TRACED_PAGES) state.pages[place] = (traced_page){page, stores / TRACED_PAGES};
      seen++;
    }
  for (size_t i = 0; i < TRACED_PAGES; i++)
    if (state.pages[i].address) protect(state.pages[i].address, PAGE, READ_ONLY);
}
