// The entry point that ONNX Runtime looks for.
#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <sstream>
#include <string>

#include "backend/backend.h"
#include "cpu/simd/dispatch.h"
#include "ort/custom_op.h"
#include "ort/runtime.h"
#include "ort/stay_loaded.h"
#include "schema/registry.h"

namespace ortops::ort {
namespace {

// Session config entries, each a list of domains with commas between them.
constexpr const char* kChosenDomains = "ortops.domains";
constexpr const char* kRegisteredDomains = "ortops.registered_domains";

struct Catalogue {
  std::deque<CustomOp> ops;
  std::map<std::string, OrtCustomOpDomain*> domains;

  void add(const OrtApi& api, const Schema& schema, Device device) {
    for (CustomOp& op : custom_ops(schema, device)) {
      ops.push_back(std::move(op));
      for (const char* name : schema.domains) {
        OrtCustomOpDomain*& domain = domains[name];
        if (domain == nullptr) check(api, api.CreateCustomOpDomain(name, &domain));
        check(api, api.CustomOpDomain_Add(domain, &ops.back()));
      }
    }
  }
};

// Sessions point into it until they end, which may be after static objects do, so it never ends.
const Catalogue& catalogue(const OrtApi& api) {
  static const Catalogue* const shared = [&] {
    stay_loaded();
    auto built = std::make_unique<Catalogue>();
    for (const Schema& schema : schemas()) {
      built->add(api, schema, Device::kCpu);
      if (schema.runs_on_cuda(has_cuda())) built->add(api, schema, Device::kCuda);
    }
    return built.release();
  }();
  return *shared;
}

std::set<std::string> read_domains(const OrtApi& api, const OrtSessionOptions* options,
                                   const char* key, std::set<std::string> fallback) {
  int present = 0;
  check(api, api.HasSessionConfigEntry(options, key, &present));
  if (present == 0) return fallback;
  std::istringstream list(read_text(api, [&](char* text, size_t* size) {
    return api.GetSessionConfigEntry(options, key, text, size);
  }));
  std::set<std::string> names;
  for (std::string name; std::getline(list >> std::ws, name, ',');) names.insert(name);
  return names;
}

std::string join(const std::set<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ",") + name;
  return text;
}

void add_domains(const OrtApi& api, OrtSessionOptions* options) {
  cpu::active_isa();  // Reports a bad ORTOPS_MAX_ISA now, and not in the middle of a run.
  const auto& domains = catalogue(api).domains;
  std::set<std::string> all;
  for (const auto& entry : domains) all.insert(entry.first);
  const std::set<std::string> chosen = read_domains(api, options, kChosenDomains, all);
  if (!std::includes(all.begin(), all.end(), chosen.begin(), chosen.end())) {
    fail(kChosenDomains, " is ", to_string(AttributeValue(join(chosen))), ", but the domains are ",
         join(all));
  }
  // The runtime refuses options that hold a domain twice.
  std::set<std::string> registered = read_domains(api, options, kRegisteredDomains, {});
  const size_t before = registered.size();
  for (const std::string& name : chosen) {
    if (registered.insert(name).second)
      check(api, api.AddCustomOpDomain(options, domains.at(name)));
  }
  if (registered.size() > before) {
    check(api, api.AddSessionConfigEntry(options, kRegisteredDomains, join(registered).c_str()));
  }
}

}  // namespace

extern "C" ORTOPS_EXPORT OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                      const OrtApiBase* base) {
  // Version 1.n has every table up to n. 1.17 cannot read the files that exporters write.
  if (base->GetApi(18) == nullptr) {
    return status_of(*base->GetApi(1), "ortops", [&] {
      fail("ONNX Runtime is version ", base->GetVersionString(), ", but must be 1.18 or later");
    });
  }
  const OrtApi& api = *base->GetApi(kApiVersion);
  return status_of(api, "ortops", [&] { add_domains(api, options); });
}

}  // namespace ortops::ort
