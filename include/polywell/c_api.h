/* Polywell for C99, and for any language that calls C. See docs/shipping.md.
 *
 * A function that returns a polywell_status throws nothing, and after a failure has changed none of
 * its results. All may be called from many threads at once. */

#ifndef POLYWELL_C_API_H
#define POLYWELL_C_API_H

/* NOLINTBEGIN: this is C. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum polywell_status {
  POLYWELL_OK = 0,
  POLYWELL_ERROR = 1,          /* A mistake in what was given, or something missing. */
  POLYWELL_INTERNAL_ERROR = 2, /* A fault in Polywell. */
  POLYWELL_OUT_OF_MEMORY = 3
} polywell_status;

/* The message of this thread's latest failure, valid until its next. Never null. */
const char* polywell_last_error(void);

const char* polywell_version(void);

/* Devices and memory. */

enum { POLYWELL_CPU, POLYWELL_CUDA, POLYWELL_SIMULATOR };

typedef struct polywell_device {
  int32_t kind;
  int32_t index;
} polywell_device;

typedef struct polywell_stream {
  polywell_device device;
  void* handle; /* A CUstream or cudaStream_t, or null for the default stream. */
} polywell_stream;

/* "cpu", "cuda", "cuda:1", "sim" or "auto". `architecture` picks the simulator's, or is null. */
polywell_status polywell_device_named(const char* name, const char* architecture,
                                      polywell_device* device);

/* Waits for the stream, then fails if a kernel met an index outside its axis. */
polywell_status polywell_synchronize(polywell_stream stream);

/* Values. */

enum {
  POLYWELL_BOOL,
  POLYWELL_U8,
  POLYWELL_I8,
  POLYWELL_I16,
  POLYWELL_I32,
  POLYWELL_I64,
  POLYWELL_F8E4M3,
  POLYWELL_F8E5M2,
  POLYWELL_F16,
  POLYWELL_BF16,
  POLYWELL_F32,
  POLYWELL_F64
};

enum { POLYWELL_TENSOR, POLYWELL_FLOAT, POLYWELL_INTEGER };
enum { POLYWELL_MAX_RANK = 16 };

/* A tensor in memory that the caller owns, or a number. */
typedef struct polywell_value {
  int32_t kind;
  int32_t dtype;
  polywell_device device;
  void* data;
  int32_t rank;
  int64_t sizes[POLYWELL_MAX_RANK];
  int64_t strides[POLYWELL_MAX_RANK]; /* In elements. */
  double real;
  int64_t integer;
} polywell_value;

/* A row-major tensor. If the rank or the dtype is not valid, a call that gets it fails. */
polywell_value polywell_tensor(void* data, int32_t dtype, int32_t rank, const int64_t* sizes,
                               polywell_device device);
polywell_value polywell_float(double real);
polywell_value polywell_integer(int64_t integer);

/* Sets the `data` of a dense tensor to new memory on its device, for `polywell_release`. Memory
 * from anywhere else serves as well. */
polywell_status polywell_allocate(polywell_value* tensor);
polywell_status polywell_release(void* data);

/* Between tensors of one dtype and shape, on any devices. It waits for both. */
polywell_status polywell_copy(const polywell_value* from, const polywell_value* to);

/* Programs. */

typedef struct polywell_program polywell_program;

/* A saved plan or bundle, which needs no compiler, or a graph file, which compiles as calls need.
 */
polywell_status polywell_load(const char* path, polywell_program** program);
/* The text of a graph file. */
polywell_status polywell_parse(const char* text, polywell_program** program);
/* Takes null too. */
void polywell_free(polywell_program* program);

typedef struct polywell_input {
  const char* name;       /* Lives as long as the program. */
  polywell_value example; /* Without memory. */
  int32_t is_updated;
} polywell_input;

/* These two give 0 for null. */
size_t polywell_input_count(const polywell_program* program);
size_t polywell_output_count(const polywell_program* program);

polywell_status polywell_get_input(const polywell_program* program, size_t position,
                                   polywell_input* input);
polywell_status polywell_get_output_name(const polywell_program* program, size_t position,
                                         const char** name);

/* Describes the outputs of such a call, without their memory. It fails, with the reason, if the
 * program does not accept the arguments, which need no memory either. An output that is an alias of
 * an argument comes with its `data`. */
polywell_status polywell_describe_outputs(const polywell_program* program,
                                          const polywell_value* arguments, size_t argument_count,
                                          polywell_value* outputs, size_t output_count,
                                          polywell_stream stream);

/* Queues the work. On a CPU it is done on return. */
polywell_status polywell_run(const polywell_program* program, const polywell_value* arguments,
                             size_t argument_count, const polywell_value* outputs,
                             size_t output_count, polywell_stream stream);

/* Restarts the random numbers. */
polywell_status polywell_manual_seed(uint64_t seed);

#ifdef __cplusplus
}
#endif

/* NOLINTEND */

#endif
