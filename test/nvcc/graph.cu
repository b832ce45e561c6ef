/* Each test captures some work, and checks that the fused graph leaves what the graph itself left. */
#include "common.cuh"

#include <csetjmp>
#include <cstdarg>
#include <cstdint>
#include <cstring>
#include <functional>
#include <kfuse/graph.h>
extern "C" {
#include "../driver/stand_in.h"
#include <cmocka.h>
}

static cudaStream_t stream, side;
static unsigned *x, *y, *z;
#define RUN(kernel, ...) kernel<<<GRID, BLOCK, 0, stream>>>(__VA_ARGS__)

struct blend_arguments {
  char flag;
  const unsigned *in;
  unsigned *out;
};
static __global__ void blend(blend_arguments a) {
  EACH (i) a.out[i] += a.in[i] * a.flag;
}
struct alignas(64) aligned_factors {
  unsigned k[16];
};
static __global__ void scale(const unsigned *in, aligned_factors by, unsigned *out) {
  EACH (i) out[i] = in[i] * by.k[2] + by.k[13];
}
static __global__ void scatter_add(const unsigned *in, unsigned *out) {
  EACH (i) atomicAdd(&out[in[i] % N], i);
}
static __global__ void smooth(const unsigned *in, unsigned *out) {
  EACH (i)
    if (i > 0 && i < N - 1) out[i] = in[i - 1] + 2 * in[i] + in[i + 1];
}

static void succeed(kf_status status) {
  if (status) fail_msg("%s", kf_status_message(status));
}

static cudaGraph_t capture(const std::function<void()> &work) {
  cudaGraph_t graph;
  CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  CUDA(cudaStreamEndCapture(stream, &graph));
  return graph;
}

/* What x, y and z hold after two launches. */
static std::vector<words> run(cudaGraphExec_t executable) {
  for (unsigned *array : {x, y, z}) upload(array, input().data(), N);
  for (int i = 0; i < 2; i++) CUDA(cudaGraphLaunch(executable, stream));
  CUDA(cudaStreamSynchronize(stream));
  CUDA(cudaGraphExecDestroy(executable));
  return {download(x), download(y), download(z)};
}

static cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable;
  CUDA(cudaGraphInstantiate(&executable, graph, 0));
  return executable;
}

/* The executable outlives its graph, and a trim. */
static kf_graph_summary
fuse_and_compare(const std::function<void()> &work, const std::function<void()> &then = [] {}) {
  cudaGraph_t graph = capture(work), plain = capture(work);
  kf_graph_summary summary;
  succeed(kf_graph_fuse(graph, &summary));
  cudaGraphExec_t fused = instantiate(graph);
  CUDA(cudaGraphDestroy(graph));
  succeed(kf_graph_trim());
  then();
  assert_true(run(fused) == run(instantiate(plain)));
  CUDA(cudaGraphDestroy(plain));
  return summary;
}

static unsigned *temporary() {
  unsigned *array;
  CUDA(cudaMallocAsync(&array, BYTES, stream));
  return array;
}

static void chain() { RUN(affine, x, y, 3), RUN(blend, {5, y, z}), RUN(affine, z, x, 7); }

static void a_chain_becomes_one_node(void **) {
  kf_graph_summary summary = fuse_and_compare(chain);
  assert_int_equal(summary.launches_before, 3);
  assert_int_equal(summary.launches_after, 1);
  cudaGraph_t graph = capture(chain);
  size_t nodes;
  for (int i = 0; i < 2; i++) succeed(kf_graph_fuse(graph, NULL));
  CUDA(cudaGraphGetNodes(graph, NULL, &nodes));
  assert_int_equal(nodes, 1);
  CUDA(cudaGraphDestroy(graph));
}

static void over_aligned_structs_are_read_and_passed_on(void **) {
  kf_graph_summary summary = fuse_and_compare([] {
    aligned_factors by = {};
    by.k[2] = 3, by.k[13] = 7;
    RUN(scale, x, by, y), RUN(scale, y, by, z), RUN(reverse, z, x), RUN(scatter_add, x, y),
        RUN(scale, y, by, z);
  });
  assert_int_equal(summary.foreign_kernels, 0);
  assert_in_range(summary.launches_after, 1, 4);
}

static void a_time_loop_takes_several_steps_a_launch(void **) {
  kf_graph_summary summary = fuse_and_compare([] {
    for (int i = 0; i < 4; i++) RUN(smooth, x, y), RUN(smooth, y, x);
  });
  assert_in_range(summary.launches_after, 1, 4);
}

static void fills_and_copies_fuse(void **) {
  kf_graph_summary summary = fuse_and_compare([] {
    RUN(affine, x, x, 3);
    CUDA(cudaMemsetAsync(y, 9, BYTES, stream));
    RUN(blend, {2, x, y});
    CUDA(cudaMemcpyAsync(z, y, BYTES, cudaMemcpyDeviceToDevice, stream));
  });
  assert_int_equal(summary.launches_before, 4);
  assert_in_range(summary.launches_after, 1, 2);
}

static void unfused_kernels_keep_their_order(void **) {
  kf_graph_summary summary =
      fuse_and_compare([] { chain(), RUN(scatter_add, x, y), RUN(reverse, y, z), chain(); });
  assert_in_range(summary.launches_after, 3, 5);
}

static void foreign_nodes_keep_their_place(void **) {
  static unsigned **where = new_pointer_to(x), *seen, sum;
  CUDA(cudaMallocHost(&seen, BYTES));
  kf_graph_summary summary = fuse_and_compare([] {
    chain();
    RUN(through_memory, where);
    chain();
    CUDA(cudaMemcpyAsync(seen, x, BYTES, cudaMemcpyDeviceToHost, stream));
    CUDA(cudaLaunchHostFunc(stream, [](void *) { seen[1] += ++sum % 2; }, NULL));
    CUDA(cudaMemcpyAsync(x, seen, BYTES, cudaMemcpyHostToDevice, stream));
    chain();
  });
  assert_int_equal(sum, 4);
  assert_int_equal(summary.foreign_kernels, 1);
  assert_in_range(summary.launches_after, 4, 6);
}

static void branches_fuse_apart(void **) {
  cudaEvent_t event;
  CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  auto follow = [&](cudaStream_t later, cudaStream_t earlier) {
    CUDA(cudaEventRecord(event, earlier));
    CUDA(cudaStreamWaitEvent(later, event));
  };
  kf_graph_summary summary = fuse_and_compare([&] {
    chain();
    follow(side, stream);
    RUN(affine, x, y, 3), RUN(affine, y, y, 5);
    for (int i = 0; i < 2; i++) affine<<<GRID, BLOCK, 0, side>>>(i ? z : x, z, 9);
    follow(stream, side);
    RUN(blend, {2, y, z}), RUN(affine, z, x, 11);
  });
  assert_int_equal(summary.launches_after, 4);
}

static void twins_and_their_variables_stay_apart(void **) {
  set_offset(10);
  kf_graph_summary summary = fuse_and_compare(
      [] { RUN(twin, x), launch_other_twin(x, stream), RUN(twin, x), launch_other_twin(x, stream); },
      [] { set_offset(20); });
  assert_int_equal(summary.foreign_kernels, 0);
  assert_int_equal(summary.launches_after, 1);
}

static void memory_that_the_graph_frees_is_given_up(void **) {
  kf_graph_summary summary = fuse_and_compare([] {
    unsigned *last = x;
    for (int i = 0; i < 3; i++) {
      unsigned *next = temporary();
      RUN(affine, last, next, 3);
      if (i) CUDA(cudaFreeAsync(last, stream));
      last = next;
    }
    RUN(affine, last, y, 5);
    CUDA(cudaFreeAsync(last, stream));
  });
  assert_int_equal(summary.launches_after, 1);
  assert_int_equal(summary.idle_nodes, 3);
  assert_in_range(summary.internalized, 2, 3);
}

static void idle_nodes_are_switched_off_and_bar_updates(void **) {
  auto work = [] {
    unsigned *t = temporary();
    RUN(affine, x, t, 3), RUN(affine, t, y, 5), RUN(affine, y, z, 7);
    CUDA(cudaFreeAsync(t, stream));
  };
  cudaGraph_t graph = capture(work), plain = capture(work);
  cudaGraphExec_t fused;
  kf_graph_summary summary;
  size_t before, after;
  CUDA(cudaGraphGetNodes(graph, NULL, &before));
  succeed(kf_graph_instantiate(&fused, graph, 0, &summary));
  CUDA(cudaGraphGetNodes(graph, NULL, &after));
  assert_int_equal(summary.launches_after, 1);
  assert_int_equal(summary.idle_nodes, 2);
  assert_int_equal(after, before + 1);
  assert_true(run(fused) == run(instantiate(plain)));
  for (cudaGraph_t done : {graph, plain}) CUDA(cudaGraphDestroy(done));
}

/* These temporaries must be stored, and are never live together. */
static void stores_stay_within_their_memory_s_lifetime(void **) {
  kf_graph_summary summary = fuse_and_compare([] {
    for (int i = 0; i < 2; i++) {
      RUN(affine, x, x, 3);
      unsigned *t = temporary();
      RUN(affine, x, t, 5), RUN(affine, t, t, 7), RUN(scatter_add, x, t), RUN(reverse, t, y);
      CUDA(cudaFreeAsync(t, stream));
      RUN(affine, y, x, 9);
    }
  });
  assert_in_range(summary.launches_after, 6, 10);
  assert_int_equal(summary.internalized, 0);
}

static void a_foreign_node_may_read_what_is_freed_after_it(void **) {
  static unsigned *seen;
  CUDA(cudaMallocHost(&seen, BYTES));
  kf_graph_summary summary = fuse_and_compare([] {
    unsigned *t = temporary();
    RUN(affine, x, t, 3), RUN(affine, t, y, 5);
    CUDA(cudaMemcpyAsync(seen, t, BYTES, cudaMemcpyDeviceToHost, stream));
    CUDA(cudaFreeAsync(t, stream));
    RUN(affine, seen, z, 7);
  });
  assert_int_equal(summary.launches_after, 3);
  assert_int_equal(summary.internalized, 0);
}

static void arrays_within_one_mapping_fuse(void **) {
  static_assert(2 * BYTES <= MAPPING_BYTES);
  unsigned *a = map_two_arrays(OTHER_MEMORY, false).first, *b = a + N;
  upload(b, input().data(), N);
  kf_graph_summary summary =
      fuse_and_compare([=] { RUN(affine, x, a, 3), RUN(reverse, b, y), RUN(affine, y, x, 5); });
  assert_int_equal(summary.foreign_kernels, 0);
  assert_int_equal(summary.launches_after, 1);
}

/* The driver describes two imports of one allocation as it does two private allocations. */
static void memory_that_may_be_mapped_twice_keeps_its_order(void **) {
  for (sameness second : {BOTH_IMPORTED, IMPORTED_HANDLE, SAME_HANDLE}) {
    for (bool in_one_range : {false, true}) {
      auto [a, b] = map_two_arrays(second, in_one_range);
      kf_graph_summary summary = fuse_and_compare(
          [a = a, b = b] { RUN(affine, x, a, 3), RUN(reverse, b, y), RUN(affine, y, x, 5); });
      assert_true(summary.foreign_kernels > 0);
    }
  }
}

static __global__ void add_before_end(const unsigned *in, unsigned *end) {
  EACH (i) atomicAdd(end - 1 - in[i] % N, i);
}
static __global__ void write_from_one(const unsigned *in, unsigned *out) {
  EACH (i) out[i + 1] = in[i];
}

/* The temporary is stored, so no launch that uses it may move outside its lifetime. */
static void pointers_just_outside_a_temporary_count_as_its_uses(void **) {
  kf_graph_summary summary = fuse_and_compare([] {
    RUN(affine, x, x, 3);
    unsigned *t = temporary();
    RUN(write_from_one, x, t - 1), RUN(add_before_end, x, t + N), RUN(reverse, t, y);
    RUN(affine, y, t, 5), RUN(affine, t, z, 7);
    CUDA(cudaFreeAsync(t, stream));
    RUN(affine, z, x, 9);
  });
  assert_in_range(summary.launches_after, 3, 6);
}

static void no_graph_is_an_error_and_an_empty_one_is_not(void **) {
  kf_status status = kf_graph_fuse(NULL, NULL);
  assert_int_equal(kf_status_code(status), KF_INVALID_ARGUMENT);
  kf_status_free(status);
  assert_int_equal(fuse_and_compare([] {}).launches_before, 0);
}

static void two_steps() { chain(), RUN(reverse, x, y), RUN(affine, y, y, 3); }

static void fail_each_call_in_turn(stand_in_controls *driver, const std::vector<words> &expected) {
  for (long nth = 1, reached = true; reached; nth++) {
    cudaGraph_t graph = capture(two_steps);
    driver->failing_call = driver->calls + nth;
    kf_status_free(kf_graph_fuse(graph, NULL));
    reached = driver->calls >= driver->failing_call;
    driver->failing_call = 0;
    assert_true(run(instantiate(graph)) == expected);
    CUDA(cudaGraphDestroy(graph));
    succeed(kf_graph_trim());
  }
}

/* The first round fills the code cache. */
static void a_driver_failure_leaves_a_working_graph_and_no_leak(void **) {
  auto *driver = (stand_in_controls *)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "stand_in");
  if (!driver) skip();
  long early_edges = driver->early_edges;
  assert_int_equal(fuse_and_compare(two_steps).launches_after, 2);
  assert_int_equal(driver->early_edges, early_edges + 2); /* in the sequence's graph, and in this one */
  std::vector<words> expected = run(instantiate(capture(two_steps)));
  fail_each_call_in_turn(driver, expected);
  long objects = driver->live_objects;
  fail_each_call_in_turn(driver, expected);
  assert_int_equal(driver->live_objects, objects);
}

static void set_up() {
  for (cudaStream_t *made : {&stream, &side}) CUDA(cudaStreamCreateWithFlags(made, cudaStreamNonBlocking));
  x = new_array(), y = new_array(), z = new_array();
}

static void fusing_goes_on_after_a_reset(void **) {
  fuse_and_compare(chain);
  CUDA(cudaDeviceReset());
  set_up();
  assert_int_equal(fuse_and_compare(chain).launches_after, 1);
}

int main() {
  if (!has_gpu()) return SKIPPED;
  setenv("KFUSE_POLICY", "always", 1);
  setenv("KFUSE_CACHE_LIMIT", "0", 1);
  set_up();
  const CMUnitTest tests[] = {
      cmocka_unit_test(a_chain_becomes_one_node),
      cmocka_unit_test(over_aligned_structs_are_read_and_passed_on),
      cmocka_unit_test(a_time_loop_takes_several_steps_a_launch),
      cmocka_unit_test(fills_and_copies_fuse),
      cmocka_unit_test(unfused_kernels_keep_their_order),
      cmocka_unit_test(foreign_nodes_keep_their_place),
      cmocka_unit_test(branches_fuse_apart),
      cmocka_unit_test(twins_and_their_variables_stay_apart),
      cmocka_unit_test(memory_that_the_graph_frees_is_given_up),
      cmocka_unit_test(idle_nodes_are_switched_off_and_bar_updates),
      cmocka_unit_test(stores_stay_within_their_memory_s_lifetime),
      cmocka_unit_test(a_foreign_node_may_read_what_is_freed_after_it),
      cmocka_unit_test(arrays_within_one_mapping_fuse),
      cmocka_unit_test(memory_that_may_be_mapped_twice_keeps_its_order),
      cmocka_unit_test(pointers_just_outside_a_temporary_count_as_its_uses),
      cmocka_unit_test(no_graph_is_an_error_and_an_empty_one_is_not),
      cmocka_unit_test(a_driver_failure_leaves_a_working_graph_and_no_leak),
      cmocka_unit_test(fusing_goes_on_after_a_reset),
  };
  return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
