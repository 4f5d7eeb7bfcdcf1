/* Runs a saved bundle, a plan or a graph file from C, on tensors of ones.
 *
 *   cc run_bundle.c $(pkg-config --cflags --libs polywell) -o run_bundle
 *   ./run_bundle scale_rows.plan cpu 64
 *
 * The program must take one f32 matrix, whose rows are the last argument. Without arguments it runs
 * a graph of its own. */

#include <polywell/c_api.h>
#include <stdio.h>
#include <stdlib.h>

static void check(polywell_status status) {
  if (status == POLYWELL_OK) return;
  fprintf(stderr, "%s\n", polywell_last_error());
  exit(1);
}

static int64_t elements(const polywell_value* tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor->rank; ++axis) count *= tensor->sizes[axis];
  return count;
}

/* Row-major f32 in host memory, in the tensor's shape. */
static polywell_value on_host(const polywell_value* tensor) {
  const polywell_device cpu = {POLYWELL_CPU, 0};
  polywell_value host = polywell_tensor(NULL, POLYWELL_F32, tensor->rank, tensor->sizes, cpu);
  check(polywell_allocate(&host));
  return host;
}

int main(int count, char** words) {
  const char* graph = "size N = 3\ninput x: f32[N, 4]\ny = softmax(x, -1)\noutput y";
  polywell_program* program = NULL;
  check(count > 1 ? polywell_load(words[1], &program) : polywell_parse(graph, &program));
  polywell_stream stream = {{POLYWELL_CPU, 0}, NULL};
  check(polywell_device_named(count > 2 ? words[2] : "auto", NULL, &stream.device));

  polywell_input input;
  check(polywell_get_input(program, 0, &input));
  if (count > 3) input.example.sizes[0] = strtol(words[3], NULL, 10);
  polywell_value ones = on_host(&input.example);
  for (int64_t k = 0; k < elements(&ones); ++k) ((float*)ones.data)[k] = 1;
  polywell_value x = polywell_tensor(NULL, POLYWELL_F32, ones.rank, ones.sizes, stream.device);
  check(polywell_allocate(&x));
  check(polywell_copy(&ones, &x));

  polywell_value y;
  check(polywell_describe_outputs(program, &x, 1, &y, 1, stream));
  check(polywell_allocate(&y));
  check(polywell_run(program, &x, 1, &y, 1, stream));
  check(polywell_synchronize(stream));

  polywell_value result = on_host(&y);
  check(polywell_copy(&y, &result));
  double sum = 0;
  for (int64_t k = 0; k < elements(&result); ++k) sum += ((float*)result.data)[k];
  const char* name = NULL;
  check(polywell_get_output_name(program, 0, &name));
  printf("The sum of %s is %g\n", name, sum);

  void* const memory[] = {ones.data, x.data, y.data, result.data};
  for (int k = 0; k < 4; ++k) check(polywell_release(memory[k]));
  polywell_free(program);
  return count > 1 || sum == 3 ? 0 : 1;
}
