#pragma once

namespace polywell::runtime {

/// The runtime's own kernels. They are PTX, so that a saved plan runs without NVRTC.
///
/// advance_random(state) moves a captured call's {seed, offset} on by 2^32 offsets, which keeps
/// its replays apart from the calls around it. One thread.
///
/// pack_matrices(to, from, count, rows, columns, batch_stride, row_stride, column_stride, words)
/// copies strided matrices into row-major order, one 16-bit word per thread. `count` is the number
/// of words in all, `words` that of one element, and the strides count elements.
inline constexpr char kBuiltinKernels[] = R"(
.version 7.0
.target sm_75
.address_size 64

.visible .entry advance_random(.param .u64 state)
{
  .reg .b64 %rd<4>;
  ld.param.u64 %rd0, [state];
  cvta.to.global.u64 %rd1, %rd0;
  ld.global.u64 %rd2, [%rd1+8];
  add.s64 %rd3, %rd2, 4294967296;
  st.global.u64 [%rd1+8], %rd3;
  ret;
}

.visible .entry pack_matrices(
  .param .u64 to, .param .u64 from, .param .u64 count, .param .u64 rows, .param .u64 columns,
  .param .u64 batch_stride, .param .u64 row_stride, .param .u64 column_stride, .param .u64 words)
{
  .reg .pred %p<1>;
  .reg .b16 %rs<1>;
  .reg .b32 %r<3>;
  .reg .b64 %rd<9>;
  mov.u32 %r0, %ctaid.x;
  mov.u32 %r1, %ntid.x;
  mov.u32 %r2, %tid.x;
  mul.wide.u32 %rd0, %r0, %r1;
  cvt.u64.u32 %rd1, %r2;
  add.s64 %rd0, %rd0, %rd1;             // This thread's word.
  ld.param.u64 %rd1, [count];
  setp.ge.u64 %p0, %rd0, %rd1;
  @%p0 bra DONE;
  ld.param.u64 %rd1, [words];
  rem.u64 %rd2, %rd0, %rd1;             // Within its element.
  div.u64 %rd3, %rd0, %rd1;
  ld.param.u64 %rd4, [columns];
  rem.u64 %rd5, %rd3, %rd4;
  div.u64 %rd3, %rd3, %rd4;
  ld.param.u64 %rd6, [column_stride];
  mul.lo.s64 %rd7, %rd5, %rd6;
  ld.param.u64 %rd4, [rows];
  rem.u64 %rd5, %rd3, %rd4;
  div.u64 %rd3, %rd3, %rd4;
  ld.param.u64 %rd6, [row_stride];
  mad.lo.s64 %rd7, %rd5, %rd6, %rd7;
  ld.param.u64 %rd6, [batch_stride];
  mad.lo.s64 %rd7, %rd3, %rd6, %rd7;
  mad.lo.s64 %rd7, %rd7, %rd1, %rd2;    // The word to read.
  ld.param.u64 %rd8, [from];
  cvta.to.global.u64 %rd8, %rd8;
  mad.lo.s64 %rd8, %rd7, 2, %rd8;
  ld.global.u16 %rs0, [%rd8];
  ld.param.u64 %rd8, [to];
  cvta.to.global.u64 %rd8, %rd8;
  mad.lo.s64 %rd8, %rd0, 2, %rd8;
  st.global.u16 [%rd8], %rs0;
DONE:
  ret;
}
)";

}  // namespace polywell::runtime
