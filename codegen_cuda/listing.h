#pragma once

#include <set>
#include <string>
#include <vector>

#include "codegen_cuda/expression.h"
#include "codegen_cuda/names.h"
#include "ir/kernel/kernel.h"

namespace polywell::codegen_cuda {

/// How a value reads in C++.
struct Spelling {
  enum class Form : uint8_t {
    Variable,  ///< A name, or as cheap to repeat as one.
    Whole,     ///< An expression for the whole value.
    PerLane,   ///< An expression for the lane `i` of a vector.
    Uniform,   ///< A name or literal for every lane of a vector.
  };

  Expression expression;
  Form form = Form::Whole;
};

/// Whether several lanes share a register.
inline bool is_packed(ir::Type type) {
  return type.lanes > 1 && size_of(type.dtype) < 4 && type.dtype != boolean;
}

/// The lines of a kernel's body, and the spelling of each value so far. A value stays an
/// expression until something needs it as a variable.
class Listing {
 public:
  explicit Listing(const ir::Kernel& kernel) : kernel_(kernel), spellings_(kernel.values.size()) {}

  std::string claim_name(std::string_view wish) { return names_.claim(wish); }
  std::string type_name(ir::Type type);

  void line(std::string_view code, const ir::OriginRef& origin = {});
  void heading(std::string_view text);
  void open(std::string_view head);
  void close(std::string_view tail = "");

  Spelling& operator[](ir::ValueId id) { return spellings_[id]; }

  /// Declares a variable for the value, unless it is one.
  Expression variable(ir::ValueId id, std::string_view wish = "t");
  Expression whole(ir::ValueId id, std::string_view wish = "t");
  /// The lane `i` of a vector, or a scalar that serves every lane.
  Expression lane(ir::ValueId id);

  /// Declares a new variable that starts as the value `id`, and returns its name.
  std::string copy_of(ir::ValueId id, std::string_view wish, bool is_const);
  void assign(std::string_view name, ir::ValueId id);

  /// The `using` lines for the vector types that `type_name` has given.
  std::string type_aliases() const;
  const std::string& text() const { return text_; }

 private:
  std::string lane_loop(std::string_view name, ir::ValueId id);
  bool is_lanewise(ir::ValueId id) const;

  const ir::Kernel& kernel_;
  std::vector<Spelling> spellings_;
  Names names_;
  std::set<std::pair<DType, int>> vector_types_;
  std::string text_;
  std::string last_origin_;
  int depth_ = 1;
};

}  // namespace polywell::codegen_cuda
