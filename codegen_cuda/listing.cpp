#include "codegen_cuda/listing.h"

#include <fmt/core.h>

namespace polywell::codegen_cuda {
namespace {

using Form = Spelling::Form;

constexpr size_t kOriginColumn = 72;

std::string describe(const ir::Origin& origin) {
  if (origin.file.empty()) return as_comment(origin.op);
  const std::string_view file = std::string_view(origin.file).substr(origin.file.rfind('/') + 1);
  return as_comment(fmt::format("{}:{} {}", file, origin.line, origin.op));
}

}  // namespace

std::string Listing::type_name(ir::Type type) {
  const std::string_view element = name_of(type.dtype);
  switch (type.memory) {
    case ir::Memory::ReadOnly: return fmt::format("const {}*", element);
    case ir::Memory::Global: return fmt::format("{}*", element);
    case ir::Memory::Shared: return fmt::format("Shared<{}>", element);
    case ir::Memory::None: break;
  }
  if (type.lanes == 1) return std::string(element);
  vector_types_.emplace(type.dtype, type.lanes);
  return fmt::format("{}x{}", element, type.lanes);
}

std::string Listing::type_aliases() const {
  std::string text;
  for (const auto& [dtype, lanes] : vector_types_) {
    const bool packed = is_packed({dtype, lanes});
    text += fmt::format("using {0}x{1} = {2}<{0}, {1}{3}>;\n", name_of(dtype), lanes,
                        packed ? "Packed" : "Vector",
                        packed && lanes * size_of(dtype) == 2 ? ", u16" : "");
  }
  return text;
}

void Listing::line(std::string_view code, const ir::OriginRef& origin) {
  std::string text = std::string(2 * depth_, ' ') + std::string(code);
  if (origin) {
    std::string description = describe(*origin);
    if (description != last_origin_) {
      text = fmt::format("{:{}}  // {}", text, kOriginColumn, description);
    }
    last_origin_ = std::move(description);
  }
  text_ += text + "\n";
}

void Listing::heading(std::string_view text) {
  if (!text_.empty() && !text_.ends_with("{\n")) text_ += '\n';
  line("// " + as_comment(text));
}

void Listing::open(std::string_view head) {
  line(std::string(head) + " {");
  ++depth_;
}

void Listing::close(std::string_view tail) {
  --depth_;
  line("}" + std::string(tail));
}

bool Listing::is_lanewise(ir::ValueId id) const {
  return spellings_[id].form == Form::PerLane || spellings_[id].form == Form::Uniform;
}

Expression Listing::variable(ir::ValueId id, std::string_view wish) {
  if (spellings_[id].form == Form::Variable) return spellings_[id].expression;
  const std::string& name = kernel_[id].name;
  const Expression copy{copy_of(id, name.empty() ? wish : name, true)};
  // A uniform vector may have more uses, outside the scope of the copy.
  if (spellings_[id].form != Form::Uniform) spellings_[id] = {copy, Form::Variable};
  return copy;
}

Expression Listing::whole(ir::ValueId id, std::string_view wish) {
  return is_lanewise(id) ? variable(id, wish) : spellings_[id].expression;
}

Expression Listing::lane(ir::ValueId id) {
  if (is_lanewise(id)) return spellings_[id].expression;
  const Expression name = variable(id);
  return kernel_[id].type.lanes == 1 ? name : Expression{name.text + "[i]"};
}

std::string Listing::lane_loop(std::string_view name, ir::ValueId id) {
  const ir::Type type = kernel_[id].type;
  const std::string& value = spellings_[id].expression.text;
  return is_packed(type) ? fmt::format("LANES({}) set_lane({}, i, {});", type.lanes, name, value)
                         : fmt::format("LANES({}) {}[i] = {};", type.lanes, name, value);
}

std::string Listing::copy_of(ir::ValueId id, std::string_view wish, bool is_const) {
  const ir::Type type = kernel_[id].type;
  std::string name = claim_name(wish);
  const std::string declaration = type_name(type) + " " + name;
  if (is_lanewise(id)) {
    line(fmt::format("{}{}; {}", declaration, is_packed(type) ? "{}" : "", lane_loop(name, id)),
         kernel_[id].origin);
  } else {
    line(fmt::format("{}{} = {};", is_const && type.memory == ir::Memory::None ? "const " : "",
                     declaration, spellings_[id].expression.text),
         kernel_[id].origin);
  }
  return name;
}

void Listing::assign(std::string_view name, ir::ValueId id) {
  line(is_lanewise(id) ? lane_loop(name, id)
                       : fmt::format("{} = {};", name, spellings_[id].expression.text),
       kernel_[id].origin);
}

}  // namespace polywell::codegen_cuda
