// A robot in C++: picks each item that is named on its input, then reports to the hub of server.js.
// Usage: robot AGENT_ADDRESS OWN_ADDRESS. README.md says how to build it, and how to start its agent.
#include <grpcpp/grpcpp.h>

#include <future>
#include <iostream>
#include <mutex>
#include <random>
#include <thread>

#include "esperanto/v1/call.pb.h"
#include "warehouse/v1/warehouse.grpc.pb.h"

using namespace std::chrono_literals;
using namespace warehouse::v1;

struct Listener final : DispatchListenerService::Service {
  grpc::Status Locate(grpc::ServerContext*, const LocateRequest*, LocateResponse* response) override {  // solres
    response->mutable_at()->set_x(1);
    response->mutable_at()->set_y(2);
    return grpc::Status::OK;
  }
  grpc::Status Alarm(grpc::ServerContext*, const AlarmRequest* alarm, AlarmResponse*) override {  // notify
    std::cout << "alarm of level " << alarm->level() << " in zone " << alarm->zone() << ": ending the shift" << std::endl;
    std::call_once(first_alarm, [&] { shift_is_over.set_value(); });
    return grpc::Status::OK;
  }
  std::once_flag first_alarm;
  std::promise<void> shift_is_over;
};

// The agent sees a call through a lost network. Repeating it with its key sees it through a lost agent, and once.
grpc::Status Call(const std::function<grpc::Status(grpc::ClientContext*)>& attempt) {
  std::random_device random;
  const std::string key = std::to_string(std::uniform_int_distribution<uint64_t>()(random));
  for (;; std::this_thread::sleep_for(100ms)) {
    grpc::ClientContext context;
    context.AddMetadata("esperanto-to", "hub@north/dispatch");
    context.AddMetadata("esperanto-key", key);
    context.set_deadline(std::chrono::system_clock::now() + 10min);
    context.set_wait_for_ready(true);
    if (auto status = attempt(&context); status.error_code() != grpc::UNAVAILABLE) return status;
  }
}

// Whether a call failed with this declared exception, whose fields are then filled in.
bool Raised(const grpc::Status& status, google::protobuf::Message* exception) {
  esperanto::v1::CallFailure failure;
  return failure.ParseFromString(status.error_details()) && failure.details_size() > 0 &&
         failure.details(0).UnpackTo(exception);
}

int Fail(const std::string& reason) {
  std::cerr << reason << std::endl;
  return 1;
}

int main(int argc, char** argv) {
  if (argc != 3) return Fail("Usage: robot AGENT_ADDRESS OWN_ADDRESS");
  Listener listener;
  grpc::ServerBuilder builder;
  auto server = builder.AddListeningPort(argv[2], grpc::InsecureServerCredentials()).RegisterService(&listener).BuildAndStart();
  if (!server) return Fail("Cannot listen on " + std::string(argv[2]));
  auto dispatch = DispatchService::NewStub(grpc::CreateChannel(argv[1], grpc::InsecureChannelCredentials()));

  for (std::string sku; std::getline(std::cin, sku);) {
    ReserveRequest order;
    order.set_sku(sku);
    order.set_count(2);
    ReserveResponse reply;
    const auto status = Call([&](auto* context) { return dispatch->Reserve(context, order, &reply); });  // reqres
    if (status.ok()) {
      std::cout << "reservation " << reply.return_value() << " is on the shelf at " << reply.shelf().x() << ", "
                << reply.shelf().y() << std::endl;
    } else if (OutOfStock out_of_stock; Raised(status, &out_of_stock)) {
      std::cout << out_of_stock.sku() << " is out of stock" << std::endl;
    } else {
      return Fail(status.error_message());
    }
  }

  ReportRequest report;
  report.set_battery(0.15);
  ReportResponse stored;
  const auto status = Call([&](auto* context) { return dispatch->Report(context, report, &stored); });  // oneway
  if (!status.ok()) return Fail(status.error_message());
  listener.shift_is_over.get_future().wait();
  server->Shutdown();
}
