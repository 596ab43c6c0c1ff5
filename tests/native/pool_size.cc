// Prints how many threads a node plans for after each run. The arguments are the processors, and
// then each run's need of threads and the number that can come.
#include "ort/pool_size.h"

#include <cstdio>
#include <string>

int main(int count, char** arguments) {
  ortops::ort::PoolSize pool(std::stoi(arguments[1]));
  for (int index = 2; index + 1 < count; index += 2) {
    const int invited = ortops::lesser(std::stoi(arguments[index]), pool.to_plan_for());
    pool.record(invited, ortops::lesser(invited, std::stoi(arguments[index + 1])));
    std::printf("%d ", pool.to_plan_for());
  }
}
