// Element and vector types.
//
// A generated source holds only the paragraphs of these files that it needs. So each paragraph
// defines one name, has no blank line inside, and follows those that it uses.

using u8 = unsigned char;

using i8 = signed char;

using u16 = unsigned short;

using i16 = short;

using u32 = unsigned;

using i32 = int;

using u64 = unsigned long long;

using i64 = long long;

using f32 = float;

using f64 = double;

#define DEVICE __device__ __forceinline__

#define LANES(n) _Pragma("unroll") for (int i = 0; i < (n); ++i)

#define INF __int_as_float(0x7f800000)

#define NOT_A_NUMBER __int_as_float(0x7fc00000)

// The bytes of `from`, cut short or padded with zeros.
template <class To, class From>
DEVICE To bits_as(const From& from) {
  To to = {};
  memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

template <class T, int N>
struct Vector {
  T lane[N];
  DEVICE T& operator[](int i) { return lane[i]; }
  DEVICE T operator[](int i) const { return lane[i]; }
};

// A vector of narrow elements, several to a register.
template <class T, int N, class Word = u32>
struct Packed {
  enum { kBits = 8 * sizeof(T), kPerWord = sizeof(Word) / sizeof(T) };
  Word word[N / kPerWord];
  DEVICE T operator[](int i) const {
    return bits_as<T>(word[i / kPerWord] >> i % kPerWord * kBits);
  }
};

template <class T, int N, class Word>
DEVICE void set_lane(Packed<T, N, Word>& v, int i, T value) {
  const int shift = i % v.kPerWord * v.kBits;
  Word& word = v.word[i / v.kPerWord];
  word = (word & ~(((1u << v.kBits) - 1) << shift)) | bits_as<u32>(value) << shift;
}

template <class V, class T>
DEVICE V repeat(T value) {
  V v = {};
  LANES(sizeof v / sizeof value) set_lane(v, i, value);
  return v;
}

// The registers that hold a V.
template <class V>
using Words = Vector<u32, (sizeof(V) + 3) / 4>;

// The lanes of all parts in a row.
template <class V, class... Parts>
DEVICE V join(const Parts&... parts) {
  V v = {};
  char* next = reinterpret_cast<char*>(&v);
  ((memcpy(next, &parts, sizeof parts), next += sizeof parts), ...);
  return v;
}

// The lanes of `whole` from `first` on.
template <class V, class Whole>
DEVICE V lanes_from(const Whole& whole, int first) {
  V v;
  memcpy(&v, reinterpret_cast<const char*>(&whole) + first * sizeof(whole[0]), sizeof v);
  return v;
}

// Unlike `?:`, it never branches.
template <class T>
DEVICE T where(bool condition, T a, T b) {
  return condition ? a : b;
}

template <class V>
DEVICE V where_packed(bool condition, V a, const V& b) {
  LANES(sizeof a.word / sizeof a.word[0]) a.word[i] = where(condition, a.word[i], b.word[i]);
  return a;
}

// Combines the upper half of the lanes with the lower, until one is left.
template <class T, int N, class Combine>
DEVICE T fold(const Vector<T, N>& v, Combine combine) {
  if constexpr (N == 1) {
    return v[0];
  } else {
    Vector<T, N / 2> half;
    LANES(N / 2) half[i] = combine(v[i], v[i + N / 2]);
    return fold(half, combine);
  }
}

template <class T, int N, class Word>
DEVICE Vector<T, N> unpack(const Packed<T, N, Word>& v) {
  return bits_as<Vector<T, N>>(v);
}
