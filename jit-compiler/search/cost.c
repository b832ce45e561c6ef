/* A kernel takes as long as the slowest of three things: moving its bytes, issuing its instructions, and the
 * latency of the blocks that must follow each other. The factors were fitted to the jobs in bench/ on an
 * H100. */
#include "search/cost.h"

#include <math.h>

enum {
  SCHEDULERS = 4,
  MOST_RESIDENT = 32,
  RESERVED_SHARED = 1024,
  MOST_REGISTERS = 255,
  BYTES_PER_CYCLE = 48
};
/* In clock cycles. */
enum { MEMORY_LATENCY = 900, CACHE_LATENCY = 400, BARRIER_LATENCY = 70, BLOCK_START = 150 };

/* From one instruction of a warp to its next, in code that it has and has not run before. */
enum { WARM_LATENCY = 2, COLD_LATENCY = 4 };

/* The shares of the cache, of memory's bandwidth and of the issue slots that a kernel gets in practice. */
static const double USABLE_CACHE = 0.6, USABLE_BANDWIDTH = 0.9, USABLE_ISSUE = 0.85;
/* The last cache's bandwidth, in that of memory. */
static const double CACHE_SPEEDUP = 1.7;
/* Memory idles at times once issuing takes this share of its time. */
static const double BUSY_SHARE = 0.8;
/* With no barriers, all but one part in so many of the shorter phase hides behind the longer. */
enum { FREE_OVERLAP = 6 };

int resident_blocks(const kf_device_info *device, int threads, int registers, int shared) {
  if (registers > MOST_REGISTERS || shared > (int)device->shared_per_block) return 0;
  int64_t lanes = round_up(threads, WARP);
  int64_t by_threads = device->threads_per_processor / lanes,
          by_registers = device->registers_per_processor / (lanes * round_up(registers, 8));
  int64_t by_shared = device->shared_per_processor / (shared + RESERVED_SHARED);
  return (int)MIN(MIN(by_threads, by_registers), MIN(MAX(by_shared, 1), MOST_RESIDENT));
}

static bool fits_cache(const search *s) {
  return (double)s->region->bytes < USABLE_CACHE * (double)s->device->cache_bytes;
}
static double bandwidth_of(const kf_device_info *device) {
  return USABLE_BANDWIDTH * device->bytes_per_second;
}

static double issue_seconds(const kf_device_info *device, const workload *work) {
  double queued = ceil(work->blocks / device->processors), warps = ceil(work->threads / (double)WARP);
  return queued * fmax(MAX(work->steps, 1) * warps * work->work / SCHEDULERS / USABLE_ISSUE, BLOCK_START) /
         device->clock_hertz;
}

bool leaves_memory_idle(const search *s, const workload *work) {
  return !fits_cache(s) &&
         issue_seconds(s->device, work) > BUSY_SHARE * work->bytes / bandwidth_of(s->device);
}

double seconds_for(const search *s, const workload *work) {
  const kf_device_info *device = s->device;
  int most = resident_blocks(device, work->threads, work->registers, work->shared);
  if (!most) return INFINITY;
  double queued = ceil(work->blocks / device->processors), resident = fmin(most, queued),
         warps = ceil(work->threads / (double)WARP);
  bool cached = fits_cache(s);
  double bandwidth = bandwidth_of(device), cycle = 1 / device->clock_hertz;
  double steps = MAX(work->steps, 1);
  double memory =
      fmax(cached ? 0 : work->bytes / bandwidth, steps * work->cache_bytes / (CACHE_SPEEDUP * bandwidth));
  /* A grid too small for the device has only its own processors' paths to the cache. */
  memory = fmax(memory,
                steps * work->cache_bytes / fmin(work->blocks, device->processors) / BYTES_PER_CYCLE * cycle);
  double issue = issue_seconds(device, work);
  /* A block takes this long even with a processor to itself, and only `resident` of them overlap. */
  double alone = work->waits * (cached ? CACHE_LATENCY : MEMORY_LATENCY) + work->barriers * BARRIER_LATENCY +
                 work->work * fmax(steps > 1 ? WARM_LATENCY : COLD_LATENCY, warps / SCHEDULERS);
  double latency = ceil(queued / resident) * steps * alone * cycle;
  /* Blocks that load, compute and store in step hide one phase behind another only with others beside them.
   */
  double overlapped = fmax(memory, issue) +
                      fmin(memory, issue) / (work->barriers > 0 && steps == 1 ? resident + 1 : FREE_OVERLAP);
  return LAUNCH_SECONDS + fmax(overlapped, latency);
}

double traffic_of(const launch *l, int b, bool written) {
  const usage *use = usage_of(l, b);
  if (!use) return 0;
  double reached = 0, threads = (double)grid_blocks(l->recorded) * (double)block_threads(l->recorded);
  EACH (s, l->summary->sites)
    if (site_buffer(l, s) == b && (written ? s->writes : s->reads))
      reached += threads * MAX(s->size, 8) * block_frequency(l->summary, -1, s->block);
  return fmin(reached, (double)interval_size(written ? use->written : use->read));
}

double unfused_seconds(const search *s, int l) {
  const launch *it = &s->region->launches.at[l];
  if (!it->summary) return LAUNCH_SECONDS;
  workload work = {.blocks = (double)grid_blocks(it->recorded),
                   .threads = (int)block_threads(it->recorded),
                   .registers = USUAL_REGISTERS,
                   .shared = shared_bytes_of(it->summary),
                   .work = whole_slice(it->summary, NONE)->work,
                   .waits = 1};
  EACH (use, it->uses) work.bytes += traffic_of(it, use->buffer, false) + traffic_of(it, use->buffer, true);
  EACH (at, it->summary->sites)
    if (at->reads)
      work.waits = fmax(work.waits, block_frequency(it->summary, NONE, at->block) / USUAL_UNROLLING);
  work.cache_bytes = work.bytes;
  return seconds_for(s, &work);
}

int data_words(const region *r, const launch *l) {
  int words = 0;
  for (uint32_t i = 0; i < l->recorded->kernel->field_count; i++)
    words += (l->fields[i].buffer < 0 || is_side_input(r, l->fields[i])) && !l->summary->used[i] &&
             whole_slice(l->summary, -1)->live[i];
  return words;
}
