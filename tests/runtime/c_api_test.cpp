#include "polywell/c_api.h"

#include "tests/runtime/arrays.h"

namespace polywell::test {
namespace {

constexpr char kGraph[] =
    "size N = 2\ninput x: f32[N]\ninput k: float = 1\ninput calls: i32[]\ny = x * k\n"
    "update calls = calls + 1\noutput y";
constexpr polywell_device kCpu{POLYWELL_CPU, 0};
constexpr polywell_stream kOnCpu{kCpu, nullptr};

class CApi : public testing::TestWithParam<bool> {
 protected:
  CApi() {
    const std::string path = scratch_folder() + "/scale.plan";
    const std::vector<Argument> specs = {spec(f32, {4}), 1.0, spec(i32, {}, {}, 4)};
    if (GetParam()) Fusion::parse(kGraph).compile(specs, Target("cpu")).save(path);
    EXPECT_EQ(
        GetParam() ? polywell_load(path.c_str(), &program_) : polywell_parse(kGraph, &program_),
        POLYWELL_OK);
  }
  ~CApi() override { polywell_free(program_); }

  polywell_program* program_ = nullptr;
  Floats x_ = {1, 2, 3, 4};
  int32_t calls_ = 0;
  const int64_t size_ = 4;
  std::vector<polywell_value> arguments_ = {
      polywell_tensor(x_.data(), POLYWELL_F32, 1, &size_, kCpu), polywell_float(3),
      polywell_tensor(&calls_, POLYWELL_I32, 0, nullptr, kCpu)};
};

INSTANTIATE_TEST_SUITE_P(ParsedAndLoaded, CApi, testing::Bool());

std::string failure(polywell_status status) {
  return status == POLYWELL_ERROR ? polywell_last_error() : "no error of the caller's";
}

TEST_P(CApi, DescribesItsProgram) {
  EXPECT_EQ(polywell_input_count(program_), 3);
  EXPECT_EQ(polywell_output_count(program_), 1);
  polywell_input input;
  ASSERT_EQ(polywell_get_input(program_, 1, &input), POLYWELL_OK);
  EXPECT_EQ(input.example.kind, POLYWELL_FLOAT);
  ASSERT_EQ(polywell_get_input(program_, 2, &input), POLYWELL_OK);
  EXPECT_STREQ(input.name, "calls");
  EXPECT_EQ(std::tuple(input.example.dtype, input.is_updated), std::tuple(POLYWELL_I32, 1));
  EXPECT_THAT(failure(polywell_get_input(program_, 3, &input)), HasSubstr("no input 3"));
}

TEST_P(CApi, Runs) {
  polywell_value y;
  ASSERT_EQ(polywell_describe_outputs(program_, arguments_.data(), 3, &y, 1, kOnCpu), POLYWELL_OK);
  ASSERT_EQ(polywell_allocate(&y), POLYWELL_OK);
  ASSERT_EQ(polywell_run(program_, arguments_.data(), 3, &y, 1, kOnCpu), POLYWELL_OK);
  EXPECT_THAT(floats(View(y.data, f32, {y.sizes[0]})), testing::ElementsAre(3, 6, 9, 12));
  EXPECT_EQ(calls_, 1);
  EXPECT_EQ(polywell_release(y.data), POLYWELL_OK);
  EXPECT_THAT(failure(polywell_release(y.data)), HasSubstr("has been released"));
}

TEST_P(CApi, TurnsEveryMistakeIntoAStatus) {
  polywell_value y;
  const auto describe = [&](const polywell_value& first) {
    arguments_[0] = first;
    return failure(polywell_describe_outputs(program_, arguments_.data(), 3, &y, 1, kOnCpu));
  };
  EXPECT_THAT(failure(polywell_run(nullptr, nullptr, 0, nullptr, 0, kOnCpu)),
              HasSubstr("`program` is null"));
  EXPECT_THAT(failure(polywell_run(program_, nullptr, 3, nullptr, 0, kOnCpu)),
              HasSubstr("`arguments` is null"));
  EXPECT_THAT(failure(polywell_describe_outputs(program_, arguments_.data(), 3, &y, 0, kOnCpu)),
              HasSubstr("room for 0"));
  EXPECT_THAT(describe(polywell_tensor(nullptr, 99, 1, &size_, kCpu)), HasSubstr("99 is no dtype"));
  EXPECT_THAT(describe(polywell_tensor(nullptr, POLYWELL_F32, 17, &size_, kCpu)),
              HasSubstr("rank is 17"));
  EXPECT_THAT(describe(polywell_tensor(nullptr, POLYWELL_F32, 1, &size_, {7, 0})),
              HasSubstr("7 is no kind of device"));
  EXPECT_THAT(describe(polywell_tensor(nullptr, POLYWELL_F16, 1, &size_, kCpu)), HasSubstr("f16"));

  polywell_program* other = nullptr;
  EXPECT_THAT(failure(polywell_parse("y = nonsense(", &other)), HasSubstr("fusion.pw:1"));
  EXPECT_THAT(failure(polywell_load("absent.plan", &other)), HasSubstr("absent.plan"));
  EXPECT_EQ(other, nullptr);
  on_threads(1, [](int) { EXPECT_STREQ(polywell_last_error(), ""); });
}

}  // namespace
}  // namespace polywell::test
