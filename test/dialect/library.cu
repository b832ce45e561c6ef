// clang compiles these, but to calls that only nvcc's library has. Each thread block is one thread.
extern "C" __global__ void idioms(float *o) {
  o[0] = __builtin_erff(o[0]) + 1;
  o[1] = __builtin_logb(o[1] + 4);
  float *made = new float(3);
  o[2] = *made;
  delete made;
  __int128 wide = o[3] + 2;
  o[3] = wide * wide;
}
