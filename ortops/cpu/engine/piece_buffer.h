// Carries the values of pieces between the kernels and a pooled tensor.
#pragma once

#include "cpu/engine/schedule.h"

namespace ortops::cpu {

struct PooledShape {
  int64_t items;
  int64_t channels;
  int64_t bins;
  bool channels_last = false;

  int64_t stride() const { return channels_last ? channels : bins; }
  int64_t size() const { return items * channels * bins; }
  int64_t offset(int64_t item, int64_t channel, int64_t bin) const {
    return channels_last ? (item * bins + bin) * channels + channel
                         : (item * channels + channel) * bins + bin;
  }
};

// A piece's values for a block's channels, as [bins, channels].
template <class T>
class PieceBuffer {
 public:
  // `output_bytes` is the size of an element of the tensor that it stores to, if any.
  PieceBuffer(Context& context, const PooledShape& shape, int64_t output_bytes = 0)
      : shape_(shape),
        streams_(!shape.channels_last && output_bytes > 0 &&
                 prefers(Strategy::kStreaming,
                         double(shape.size() * output_bytes) > costs().streamed_bytes)),
        values_(context, lesser<int64_t>(shape.bins, streams_ ? kStreamedBins : kPieceBins) *
                             round_up(lesser(shape.channels, kMaxBlockChannels), kMaxLanes)) {}
  PieceBuffer(const PieceBuffer&) = delete;
  PieceBuffer& operator=(const PieceBuffer&) = delete;
  ~PieceBuffer() { moves<T>().finish_streaming(); }

  Matrix<T> rows(int64_t channels) const {
    const int64_t stride = round_up(channels, kMaxLanes);
    return {values_.get() + held_bins_ * stride, stride};
  }

  template <class Out, class B>
  void store(const Piece& piece, const Block<B>& block, Out* tensor) {
    const int64_t bins = held_bins_ + piece.bins;
    Out* const to =
        tensor + shape_.offset(piece.item, block.first_channel, piece.first_bin - held_bins_);
    // Streaming gains only from whole cache lines, and so from long runs.
    held_bins_ = streams_ && piece.continues && bins < kStreamedBins ? bins : 0;
    if (held_bins_ > 0) return;
    const Matrix<const T> from{values_.get(), rows(block.channels).stride};
    const auto run_bytes =
        double((bins == shape_.bins ? bins * block.channels : bins) * sizeof(Out));
    auto move = shape_.channels_last ? moves<Out>().copy_out : moves<Out>().unpack;
    if (streams_ && prefers(Strategy::kStreaming, run_bytes >= costs().streamed_run_bytes)) {
      note(Strategy::kStreaming);
      move = moves<Out>().unpack_streaming;
    }
    move(from, {to, shape_.stride()}, block.channels, bins);
  }

  template <class In>
  void load(const Piece& piece, const Block<T>& block, const In* tensor) const {
    const In* const from = tensor + shape_.offset(piece.item, block.first_channel, piece.first_bin);
    const auto move = shape_.channels_last ? moves<In>().copy_in : moves<In>().pack;
    move({from, shape_.stride()}, rows(block.channels), block.channels, piece.bins);
  }

 private:
  PooledShape shape_;
  bool streams_;
  Scratch<T> values_;
  int64_t held_bins_ = 0;  // Of earlier pieces, which wait to be stored with this one.
};

}  // namespace ortops::cpu
