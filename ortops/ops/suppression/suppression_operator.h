// What the suppression nodes share.
#pragma once

#include "backend/jobs.h"
#include "ops/common.h"

namespace ortops {

// Its inputs start with boxes and scores, and its outputs end in indices.
class SuppressionOperator : public Operator {
 public:
  std::vector<Shape> infer(const Tensors& inputs) const override;
  void forward(const Tensors& inputs, const Tensors& outputs, Context& context) const final;

 protected:
  SuppressionJob& prototype() { return prototype_; }
  // Adds the inputs after the first two.
  virtual void complete(SuppressionJob& job, const Tensors& inputs) const = 0;

 private:
  SuppressionJob prototype_;
};

Schema suppression_schema(const char* name, const char* doc, std::vector<const char*> domains,
                          Schema::Factory factory);

Port boxes_port(std::vector<const char*> dimensions, const char* doc);
// It may be float32 or float16, whichever the boxes are.
Port real_port(const char* name, std::vector<const char*> dimensions, const char* doc);
Port indices_port(std::vector<const char*> dimensions, const char* doc);
Attribute iou_attribute();
Attribute score_attribute();

}  // namespace ortops
