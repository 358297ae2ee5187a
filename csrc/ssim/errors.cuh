// The sums of |x - ref| and of its square, from the rows that SSIM reads anyway.
#pragma once

#include <climits>

#include "ssim/sums.cuh"
#include "ssim/variant.cuh"

namespace nppstats::ssim {

// A thread adds up its column from `first_row` on, if it owns it.
template <class V>
class ErrorSums {
 public:
  __device__ ErrorSums(bool owns_column, int first_row)
      : first_row_(owns_column ? first_row : INT_MAX) {}

  template <int kRows>
  __device__ void add(const Job& job, int top, const Rows<kRows>& rows) {
    if (!V::has(job, kMakesErrors) || top < first_row_) return;
    float errors[kRows], sum = 0, squares = 0;
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      errors[k] = k < job.input.height - top ? rows.values[kX][k] - rows.values[kRef][k] : 0;
      sum += fabsf(errors[k]), squares = fmaf(errors[k], errors[k], squares);
    }
    if (sum == 0 || (sum > 0x1p-40f && sum < 0x1p40f)) {
      sum_ += sum, squares_ += squares;
      return;
    }
#pragma unroll
    for (const double error : errors) sum_ += fabs(error), squares_ += error * error;
  }

  __device__ void store(const Job& job, const Block& block) const {
    if (!V::has(job, kMakesErrors)) return;
    store_sums<Role::kColumn>(job, block, sum_, job.error_sums[0]);
    store_sums<Role::kColumn>(job, block, squares_, job.error_sums[1]);
  }

 private:
  int first_row_;

  double sum_ = 0, squares_ = 0;
};

}  // namespace nppstats::ssim
