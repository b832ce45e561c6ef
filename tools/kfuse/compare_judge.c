/* Receipts are compared source by source, since threads and streams interleave as they like, and so that a
 * sum of atomics which varies does not hide a wrong array beside it.
 *
 * Once a program varies anywhere, a few plain runs may agree elsewhere by chance. Then a source counts as
 * different only if all of the runs from the warm cache differ in it. */
#include "compare_judge.h"

typedef struct receipts {
  const probe_receipt *at;
  size_t count;
} receipts;

static int by_source(const void *left, const void *right) {
  return memcmp(left, right, sizeof(probe_source));
}

static int by_source_and_arrival(const void *left, const void *right) {
  const probe_receipt *a = *(const probe_receipt *const *)left, *b = *(const probe_receipt *const *)right;
  int order = by_source(&a->source, &b->source);
  return order ? order : (a > b) - (a < b);
}

static kf_status sort_receipts(program_run *run) {
  size_t count = run->receipt_count;
  const probe_receipt **order = (const probe_receipt **)calloc(count + 1, sizeof *order);
  probe_receipt *sorted = order ? calloc(count + 1, sizeof *sorted) : NULL;
  if (sorted) {
    for (size_t i = 0; i < count; i++) order[i] = &run->receipts[i];
    qsort((void *)order, count, sizeof *order, by_source_and_arrival);
    for (size_t i = 0; i < count; i++) sorted[i] = *order[i];
    free(run->receipts);
    run->receipts = sorted;
  }
  free((void *)order);
  return sorted ? KF_OK : kf_out_of_memory();
}

static receipts receipts_from(const program_run *run, const probe_source *source) {
  const probe_receipt *first = bsearch(source, run->receipts, run->receipt_count, sizeof *first, by_source),
                      *end = first;
  if (!first) return (receipts){0};
  while (first > run->receipts && !by_source(source, &first[-1].source)) first--;
  while (end < run->receipts + run->receipt_count && !by_source(source, &end->source)) end++;
  return (receipts){first, (size_t)(end - first)};
}

typedef struct source_verdict {
  probe_source source;
  bool varies, differs, differs_when_warm;
  size_t index;
  uint64_t launches;
} source_verdict;

static source_verdict judge_source(const program_run *runs, size_t count, const probe_source *source) {
  source_verdict verdict = {.source = *source, .differs_when_warm = true, .index = SIZE_MAX};
  receipts wanted = receipts_from(runs, source);
  for (const program_run *run = runs + 1; run < runs + count; run++) {
    const probe_orders *orders = &run->board.orders;
    if (!orders->checks) continue;
    receipts got = receipts_from(run, source);
    size_t same = 0;
    while (same < wanted.count && same < got.count && wanted.at[same].digest == got.at[same].digest) same++;
    bool is_equal = same == wanted.count && same == got.count;
    if (is_equal && !orders->is_plain && !orders->compiler_seconds) verdict.differs_when_warm = false;
    if (is_equal) continue;
    *(orders->is_plain ? &verdict.varies : &verdict.differs) = true;
    if (same < verdict.index)
      verdict.index = same, verdict.launches = (same < wanted.count ? wanted : got).at[same].launches;
  }
  return verdict;
}

typedef LIST(source_verdict) verdict_list;

static bool is_first_with(const program_run *runs, const program_run *run, const probe_receipt *receipt) {
  if (receipt > run->receipts && !by_source(&receipt[-1].source, &receipt->source)) return false;
  while (runs < run && !receipts_from(runs, &receipt->source).count) runs++;
  return runs == run;
}

static kf_status judge_sources(const program_run *runs, size_t count, verdict_list *verdicts) {
  for (const program_run *run = runs; run < runs + count; run++)
    for (const probe_receipt *receipt = run->receipts; receipt < run->receipts + run->receipt_count;
         receipt++)
      if (is_first_with(runs, run, receipt) &&
          !TRY_PUSH(*verdicts, judge_source(runs, count, &receipt->source)))
        return kf_out_of_memory();
  return KF_OK;
}

static void sum_up(verdict_list verdicts, judgement *result) {
  bool any_varies = false;
  EACH (verdict, verdicts) any_varies |= verdict->varies;
  result->sources = verdicts.count;
  EACH (verdict, verdicts) {
    agreement found = verdict->varies || verdict->differs ? VARIES : AGREES;
    if (!verdict->varies && verdict->differs && (!any_varies || verdict->differs_when_warm)) found = DIFFERS;
    result->varying_sources += found == VARIES;
    result->differing_sources += found == DIFFERS;
    if (found < result->bytes || (found == result->bytes && verdict->launches >= result->launches)) continue;
    result->bytes = found;
    result->source = verdict->source, result->index = verdict->index, result->launches = verdict->launches;
  }
}

static agreement with_disagreement(agreement so_far, const program_run *run) {
  return run->board.orders.is_plain || so_far == VARIES ? VARIES : DIFFERS;
}

kf_status judge(program_run *runs, size_t count, judgement *result) {
  *result = (judgement){0};
  for (program_run *run = runs; run < runs + count; run++) {
    KF_TRY(sort_receipts(run));
    if (run->output_digest != runs->output_digest) result->output = with_disagreement(result->output, run);
    if (run->outcome == runs->outcome) continue;
    result->status = with_disagreement(result->status, run);
    if (!result->odd_run) result->odd_run = run;
  }
  verdict_list verdicts = {0};
  kf_status status = judge_sources(runs, count, &verdicts);
  sum_up(verdicts, result);
  free(verdicts.at);
  return status;
}
