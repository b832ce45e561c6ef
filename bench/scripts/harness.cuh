/* The main program around jobs that measure.py has turned into CUDA C++. usage: PROGRAM MODE FOLDER
 * For each job it saves the start of each result in FOLDER, and prints microseconds per run. */
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <kfuse/graph.h>
#include <string>
#include <vector>

#define CHECK(call)                                                                                          \
  do {                                                                                                       \
    if (int error_ = (call)) fprintf(stderr, "%s failed with %d\n", #call, error_), exit(1);                 \
  } while (0)

struct job_buffer {
  size_t bytes, sampled_bytes;
  bool scratch;
  char *memory;
};

struct any_pointer {
  char *address;
  template <class T> operator T *() const { return (T *)address; }
};

struct job {
  std::vector<job_buffer> buffers;
  void (*setup)(job_buffer *, cudaStream_t), (*launches)(job_buffer *, cudaStream_t);
};

static double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class F> double time_batch(F run, int count) {
  double start = now();
  for (int i = 0; i < count; i++) run();
  CHECK(cudaDeviceSynchronize());
  return (now() - start) / count;
}

/* The median of seven batches of about 10 ms. */
template <class F> double measure(F run, double warm_up) {
  double each = time_batch(run, 3), times[7];
  for (double start = now(); now() - start < warm_up;) each = time_batch(run, 3);
  for (double &time : times) time = time_batch(run, std::max(3, int(0.01 / each)));
  std::sort(times, times + 7);
  return times[3];
}

static void save(const job &work, const std::string &prefix) {
  for (const job_buffer &b : work.buffers) {
    std::vector<char> bytes(b.sampled_bytes);
    if (!b.scratch) CHECK(cudaMemcpy(bytes.data(), b.memory, bytes.size(), cudaMemcpyDeviceToHost));
    FILE *file = fopen((prefix + std::to_string(&b - work.buffers.data())).c_str(), "wb");
    CHECK(!file || fwrite(bytes.data(), 1, bytes.size(), file) != bytes.size() || fclose(file));
  }
}

/* An application gives scratch memory up by freeing it in stream order. */
static void launch_with_temporaries(job work, cudaStream_t stream) {
  for (job_buffer &b : work.buffers)
    if (b.scratch) CHECK(cudaMallocAsync(&b.memory, b.bytes, stream));
  work.launches(work.buffers.data(), stream);
  for (job_buffer &b : work.buffers)
    if (b.scratch) CHECK(cudaFreeAsync(b.memory, stream));
}

static cudaGraphExec_t build_graph(job &work, bool fused) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  fused ? launch_with_temporaries(work, stream) : work.launches(work.buffers.data(), stream);
  CHECK(cudaStreamEndCapture(stream, &graph));
#ifdef WITH_IMPORT
  if (kf_status status = kf_graph_instantiate(&executable, graph, 0, NULL))
    fprintf(stderr, "%s\n", kf_status_message(status)), exit(1);
#else
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
#endif
  CHECK(cudaGraphDestroy(graph));
  return executable;
}

static double run_job(job work, const std::string &mode, const std::string &prefix) {
  for (job_buffer &b : work.buffers) CHECK(cudaMalloc(&b.memory, b.bytes));
  auto set_up = [&] {
    for (job_buffer &b : work.buffers) CHECK(cudaMemset(b.memory, 0, b.bytes));
    work.setup(work.buffers.data(), 0);
    cudaStreamQuery(0);
  };
  cudaGraphExec_t graph = mode == "graph" || mode == "import" ? build_graph(work, mode == "import") : NULL;
  auto run = [&] {
    if (graph) return (void)cudaGraphLaunch(graph, 0);
    if (mode == "stream") return work.launches(work.buffers.data(), 0);
    launch_with_temporaries(work, 0);
    cudaStreamQuery(0); /* Or the shim would fuse one run with the next, and drop most of the work. */
  };
  set_up();
  /* The shim compiles in the background meanwhile. */
  double seconds = measure(run, mode == "shim" ? 1.0 : 0.01);
  set_up();
  run();
  save(work, prefix);
  CHECK(cudaGetLastError());
  if (graph) CHECK(cudaGraphExecDestroy(graph));
  for (job_buffer &b : work.buffers) CHECK(cudaFree(b.memory));
  return seconds;
}

static int run_jobs(const std::vector<job> &jobs, char **arguments) {
  cudaMemPool_t pool;
  unsigned long long keep_all = -1;
  CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
  CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all));
  for (size_t i = 0; i < jobs.size(); i++)
    printf("%f\n", 1e6 * run_job(jobs[i], arguments[1], arguments[2] + ("/" + std::to_string(i) + "-")));
  return 0;
}
