// The C++ client or server of the agent suite. Usage: peer serve|call ADDRESS [TO]. peer.py is its twin.
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <future>

#include "measure/v1/measure.grpc.pb.h"

using namespace measure::v1;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// The call and its check are those of ../workload.js.
constexpr int kArgumentBytes = 64, kDigits = 9;
std::atomic<int> next_number{100'000'000};

struct Measure final : MeasureService::Service {
  grpc::Status Foo(grpc::ServerContext*, const FooRequest* request, FooResponse* response) override {
    const std::string& op = request->op();
    response->set_return_value(std::stoi(op.substr(op.size() - kDigits)) + op.size());
    return grpc::Status::OK;
  }
};

std::vector<double> CallUntil(MeasureService::Stub* stub, const char* to, Clock::time_point end) {
  std::vector<double> seconds;
  do {
    const int number = next_number++;
    const auto start = Clock::now();
    grpc::ClientContext context;
    if (to) context.AddMetadata("esperanto-to", to);
    context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(30));
    FooRequest request;
    request.set_op(std::string(kArgumentBytes - kDigits, 'x') + std::to_string(number));
    FooResponse reply;
    const auto status = stub->Foo(&context, request, &reply);
    if (!status.ok()) throw std::runtime_error(status.error_message());
    if (reply.return_value() != number + kArgumentBytes) throw std::runtime_error("A call got the wrong answer.");
    seconds.push_back(Seconds(Clock::now() - start).count());
  } while (Clock::now() < end);
  return seconds;
}

int main(int, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  if (argv[1] == std::string("serve")) {
    Measure measure;
    grpc::ServerBuilder builder;
    builder.AddListeningPort(argv[2], grpc::InsecureServerCredentials()).RegisterService(&measure);
    auto server = builder.BuildAndStart();
    std::puts("{}");
    server->Wait();
  }

  auto stub = MeasureService::NewStub(grpc::CreateChannel(argv[2], grpc::InsecureChannelCredentials()));
  for (int in_flight, ms; std::scanf(" [%d,%d]", &in_flight, &ms) == 2;) {
    const auto start = Clock::now(), end = start + std::chrono::milliseconds(ms);
    std::vector<std::future<std::vector<double>>> loops(in_flight);
    for (auto& loop : loops) loop = std::async(std::launch::async, CallUntil, stub.get(), argv[3], end);
    std::vector<double> seconds;
    for (auto& loop : loops) {
      for (double each : loop.get()) seconds.push_back(each);
    }
    const double elapsed = Seconds(Clock::now() - start).count();
    std::sort(seconds.begin(), seconds.end());
    std::printf("{\"calls\": %zu, \"seconds\": %g, \"p50\": %g}\n", seconds.size(), elapsed, seconds[seconds.size() / 2]);
  }
}
