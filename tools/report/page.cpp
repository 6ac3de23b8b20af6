#include "tools/report/page.hpp"

#include <zlib.h>

#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>

#include "common/base/error.hpp"
#include "page_template.hpp"
#include "tools/report/page_data.hpp"
#include "tools/report/tabs.hpp"

namespace tailfin::report {
namespace {

std::string Deflate(std::string_view bytes) {
  uLongf size = compressBound(bytes.size());
  std::string packed(size, '\0');
  if (compress2(reinterpret_cast<Bytef*>(packed.data()), &size,
                reinterpret_cast<const Bytef*>(bytes.data()), bytes.size(), 4) != Z_OK) {
    throw Error("there is no memory to compress the report; narrow --from and --to");
  }
  packed.resize(size);
  return packed;
}

// Without padding, which browsers do not need.
std::string Base64(const std::string& bytes) {
  using namespace boost::archive::iterators;
  using Encoder = base64_from_binary<transform_width<std::string::const_iterator, 6, 8>>;
  return {Encoder(bytes.begin()), Encoder(bytes.end())};
}

// In JSON a `<` can only be inside a string. Without one, nothing can end the script element.
std::string ForScriptElement(std::string_view json) {
  std::string escaped;
  for (const char& c : json) escaped += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  return escaped;
}

class Writer final : public model::Sink {
 public:
  explicit Writer(Output& output) : output_(output) {}

  void BeginChunk(const model::Chunk& chunk) override { side_.sink.BeginChunk(chunk); }
  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    side_.sink.Write(chunk, batch);
  }
  void EndChunk(const model::Chunk& chunk) override { side_.sink.EndChunk(chunk); }
  void Finish() override {
    side_.sink.Finish();
    WritePage({&side_}, {}, output_);
  }

 private:
  Output& output_;
  analysis::Dictionary dictionary_;
  Side side_{"", dictionary_};
};

}  // namespace

void WritePage(const std::vector<Side*>& sides, const std::vector<analysis::Verdict>& verdicts,
               Output& output) {
  constexpr std::string_view kSlot = "<!-- data -->";
  const size_t slot = kPageTemplate.find(kSlot);
  const PageData data = EncodePageData(sides, verdicts);
  output.Write(kPageTemplate.substr(0, slot));
  output.Write(R"(<script id="header" type="application/json">)");
  output.Write(ForScriptElement(data.header));
  output.Write("</script>\n<script id=\"tab-data\" type=\"application/json\">");
  output.Write(ForScriptElement(EncodeTabs(*sides.back())));
  output.Write("</script>\n<script id=\"columns\" type=\"text/plain\">");
  output.Write(Base64(Deflate(data.columns)));
  output.Write("</script>");
  output.Write(kPageTemplate.substr(slot + kSlot.size()));
}

std::unique_ptr<model::Sink> MakeWriter(Output& output) { return std::make_unique<Writer>(output); }

}  // namespace tailfin::report
