// An index that data decide keeps the array on the stack.
extern "C" __global__ void shuffle(int *p) {
  int local[100];
  for (int i = 0; i < 100; i++) local[i] = p[i];
  local[p[101]] = 0;
  p[0] = local[p[100]];
}
