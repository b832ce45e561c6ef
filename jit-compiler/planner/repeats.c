/* Two kernels whose parts differ only in which turns they run have the same code, and the same words but for
 * the scalars that each launch brings. The subtle case is a buffer's address: its word names the launch that
 * first has it, and must stay even if that launch is one of the kernel's. */
#include "planner/repeats.h"

#include "plan/geometry.h"

static bool have_same_bindings(const launch *a, const launch *b) {
  for (int field = 0; field < (int)a->recorded->kernel->field_count; field++)
    if (!are_bound_alike(a, b, field)) return false;
  return true;
}

static void move_words(const launch *from, const launch *to, const kfjit_step *known, kfjit_word *words) {
  for (uint32_t i = 0; i < known->word_count; i++) {
    uint32_t field = known->words[i].index - from->recorded->first_value;
    if (known->words[i].kind == KFJIT_WORD_VALUE && field < from->recorded->kernel->field_count &&
        from->fields[field].buffer == NONE)
      words[i].index = to->recorded->first_value + field;
  }
}

bool repeat_step(const region *r, const kernel *earlier, const kfjit_step *known, const kernel *later,
                 kfjit_step *step) {
  if (earlier->parts.count != later->parts.count || earlier->backward != later->backward ||
      earlier->early != later->early || earlier->releases_next != later->releases_next)
    return false;
  for (int i = 0; i < later->parts.count; i++)
    if (!parts_are_alike(r, earlier->parts.at[i], later->parts.at[i])) return false;
  int_list from = launches_of_kernel(earlier), to = launches_of_kernel(later);
  kfjit_word *words = scope_copy(known->words, known->word_count * sizeof *words);
  for (int i = 0; i < to.count; i++) {
    const launch *a = &r->launches.at[from.at[i]], *b = &r->launches.at[to.at[i]];
    if (!have_same_bindings(a, b)) return false;
    move_words(a, b, known, words);
  }
  *step = *known;
  step->words = words;
  return true;
}
