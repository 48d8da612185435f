// A program that records itself: jobs wait in a queue, then a worker sorts them. The span of a
// job's wait begins on the main thread and travels with the job to the worker that ends it.
//
//     c++ job_queue.cpp -pthread -lopscope -o job_queue && ./job_queue
#include <algorithm>
#include <cstdio>
#include <deque>
#include <functional>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include <opscope/opscope.hpp>

namespace
{

struct Job {
    std::vector<unsigned> numbers;
    opscope::Span queued;
};

class Queue
{
public:
    explicit Queue(const opscope::Domain &domain) : depth_(domain, "depth") {}

    void push(std::vector<unsigned> numbers)
    {
        static const opscope::Name queued("jobs", "queued");
        std::lock_guard<std::mutex> lock(mutex_);
        jobs_.push_back(Job{std::move(numbers), opscope::Span(queued)});
        depth_.add(1);
    }

    bool pop(std::vector<unsigned> &numbers)
    {
        std::lock_guard<std::mutex> lock(mutex_);
        if (jobs_.empty())
            return false;
        numbers = std::move(jobs_.front().numbers);
        jobs_.pop_front();
        depth_.add(-1);
        return true;
    }

private:
    std::mutex mutex_;
    std::deque<Job> jobs_;
    opscope::Counter depth_;
};

void work(Queue &queue, int number)
{
    static const opscope::Name sort = opscope::Name::op("sort", "cpu/0");
    opscope_set_thread_name(("worker " + std::to_string(number)).c_str());
    std::vector<unsigned> numbers;
    while (queue.pop(numbers)) {
        opscope::Span span(sort);
        span.arg("size", numbers.size());
        std::sort(numbers.begin(), numbers.end());
    }
}

void fill(Queue &queue)
{
    OPSCOPE_FUNCTION("jobs");
    std::minstd_rand random;
    for (std::size_t job = 1; job <= 20; job++) {
        std::vector<unsigned> numbers(job * 2000);
        std::generate(numbers.begin(), numbers.end(), std::ref(random));
        queue.push(std::move(numbers));
    }
}

} // namespace

int main()
{
    opscope::Recording recording({{"filename", "job_queue.json"}});
    if (!recording) {
        std::fprintf(stderr, "job_queue: %s\n", opscope_last_error());
        return 1;
    }
    opscope::Domain domain("jobs");
    Queue queue(domain);
    fill(queue);
    {
        opscope::Task drain(domain, "drain");
        auto draining = drain.scope();
        std::thread first(work, std::ref(queue), 1), second(work, std::ref(queue), 2);
        first.join();
        second.join();
    }
    if (auto table = opscope::Stats().render())
        std::fputs(table.get(), stdout);
    return 0;
}
