// Where each pixel of an output is a bin, an item is a band of one image's pixels.
#pragma once

#include <utility>

#include "cpu/engine/schedule.h"

namespace ortops::cpu {

constexpr int64_t kBandPixels = kStreamedBins;

// Turns the pieces of bands, which are numbered through the images, into pieces of images.
template <class Worker, class T>
class BandWorker final : public PieceWorker<T> {
 public:
  template <class... Arguments>
  explicit BandWorker(int64_t pixels, Arguments&&... arguments)
      : pixels_(pixels), worker_(std::forward<Arguments>(arguments)...) {}

  void visit(const Piece& piece, const Block<T>& block) override {
    const int64_t bands = ceil_div(pixels_, kBandPixels);
    const int64_t first = piece.item % bands * kBandPixels + piece.first_bin;
    if (first >= pixels_) return;
    const auto count = int(lesser<int64_t>(piece.bins, pixels_ - first));
    worker_.visit({piece.item / bands, first, count, piece.continues && first + count < pixels_},
                  block);
  }

 private:
  int64_t pixels_;
  Worker worker_;
};

}  // namespace ortops::cpu
