#include "agent/discovery/xml.h"

#include <expat.h>
#include <hwloc.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <optional>

#include "agent/base/text.h"
#include "agent/model/topology.h"

namespace bindd {
namespace {

// The newest Expat deprecates this call for a function that Debian 12's Expat lacks.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
auto line_of(XML_Parser parser) { return XML_GetCurrentLineNumber(parser); }
#pragma GCC diagnostic pop

class Rewriter {
 public:
  Result<HwlocXml> rewrite(std::string_view xml) && {
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(
        parser_.get(),
        [](void* self, const char* name, const char** pairs) { of(self).start(name, pairs); },
        [](void* self, const char* name) { of(self).end(name); });
    XML_SetCharacterDataHandler(parser_.get(), [](void* self, const char* text, int size) {
      of(self).content_.append(text, size);
    });
    if (XML_Parse(parser_.get(), xml.data(), static_cast<int>(xml.size()), 1) == XML_STATUS_OK) {
      return std::move(result_);
    }
    return invalid(refusal_.value_or(fmt::format(
        "{}: line {}: {}", depth_ == 0 ? "not hwloc XML" : "the XML is damaged or cut short",
        line_of(parser_.get()), XML_ErrorString(XML_GetErrorCode(parser_.get())))));
  }

 private:
  using Attributes = std::map<std::string_view, std::string_view>;

  static Rewriter& of(void* self) { return *static_cast<Rewriter*>(self); }

  void refuse(std::string reason) {
    refusal_ = std::move(reason);
    XML_StopParser(parser_.get(), XML_FALSE);
  }

  void start(std::string_view name, const char** pairs) {
    if (tag_is_open_) result_.text += ">\n";
    tag_is_open_ = true;
    content_.clear();
    result_.text += fmt::format("<{}", name);
    Attributes attributes;
    for (; *pairs != nullptr; pairs += 2) {
      attributes[pairs[0]] = pairs[1];
      write_attribute(pairs[0], pairs[1]);
    }
    if (++depth_ > kMaxTopologyDepth) {
      refuse(fmt::format("XML may be nested at most {} levels deep", kMaxTopologyDepth));
    } else if (depth_ == 1 && name != "topology") {
      refuse("not hwloc XML: it has no <topology> element");
    } else if (depth_ == 1 && attributes.contains("version")) {
      result_.format = std::atoi(std::string(attributes["version"].substr(0, 4)).c_str());
    } else if (name == "object") {
      check_object(attributes);
    }
  }

  void check_object(Attributes& attributes) {
    hwloc_obj_type_t type = HWLOC_OBJ_MISC;
    hwloc_type_sscanf(std::string(attributes["type"]).c_str(), &type, nullptr, 0);
    if (type == HWLOC_OBJ_PU && ++threads_ > kMaxThreads) {
      refuse(fmt::format("a host has at most {} threads", kMaxThreads));
    }
    // hwloc follows a null pointer where an object has a set without its complete set.
    for (const std::string_view set : {"cpuset", "nodeset"}) {
      const std::string complete = fmt::format("complete_{}", set);
      if (attributes.contains(set) && !attributes.contains(complete)) {
        write_attribute(complete, attributes[set]);
      }
    }
  }

  void write_attribute(std::string_view name, std::string_view value) {
    constexpr std::string_view kSpecial = "\"<>&";
    constexpr const char* kEntities[] = {"&quot;", "&lt;", "&gt;", "&amp;"};
    std::string& text = result_.text.append(" ").append(name).append("=\"");
    for (size_t at = 0; (at = value.find_first_of(kSpecial)) != std::string_view::npos;) {
      text.append(value.substr(0, at)).append(kEntities[kSpecial.find(value[at])]);
      value.remove_prefix(at + 1);
    }
    text.append(value).append("\"");
  }

  void end(std::string_view name) {
    --depth_;
    // hwloc checks the length of an element's content, and reads no entity in it.
    std::replace(content_.begin(), content_.end(), '<', ' ');
    if (!tag_is_open_) {
      result_.text += fmt::format("</{}>\n", name);
    } else {
      result_.text += trim(content_).empty() ? "/>\n" : fmt::format(">{}</{}>\n", content_, name);
    }
    tag_is_open_ = false;
  }

  std::unique_ptr<XML_ParserStruct, decltype(&XML_ParserFree)> parser_{XML_ParserCreate("UTF-8"),
                                                                       XML_ParserFree};
  HwlocXml result_;
  std::optional<std::string> refusal_;
  std::string content_;
  bool tag_is_open_ = false;  // The last start tag still lacks its ">" or "/>".
  int depth_ = 0;
  int threads_ = 0;
};

}  // namespace

Result<HwlocXml> rewrite_for_hwloc(std::string_view xml) { return Rewriter().rewrite(trim(xml)); }

}  // namespace bindd
