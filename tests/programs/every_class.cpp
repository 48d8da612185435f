// Uses all of opscope.hpp. Valid from C++11, with OPSCOPE_DISABLE and without.
#include <cstdio>
#include <limits>
#include <stdexcept>
#include <string>
#include <thread>

#include <opscope/opscope.hpp>

#define CHECK(condition) check(static_cast<bool>(condition), #condition)

namespace
{

template <class T> constexpr bool is_move_only()
{
    return std::is_nothrow_move_constructible<T>::value && !std::is_copy_constructible<T>::value &&
           !std::is_copy_assignable<T>::value;
}
static_assert(is_move_only<opscope::Span>() && is_move_only<opscope::Domain>() &&
                  is_move_only<opscope::Task>() && is_move_only<opscope::Frame>() &&
                  is_move_only<opscope::Event>() && is_move_only<opscope::Counter>() &&
                  is_move_only<opscope::Stats>() && is_move_only<opscope::Recording>() &&
                  is_move_only<opscope::Task::Scope>(),
              "a copy would end or destroy twice");
static_assert(sizeof(opscope::Span) == sizeof(opscope_span), "the wrapper adds no state");
static_assert(noexcept(opscope::Span("a", "b").arg("key", "value").end()), "never throws");

void check(bool passed, const char *condition)
{
    if (!passed) {
        std::fprintf(stderr, "%s: %s\n", condition, opscope_last_error());
        std::exit(1);
    }
}

void use_arguments()
{
    char buffer[] = "array";
    opscope::Span span("span", std::string("arguments"));
    span.arg("bool", true).arg("int", -3).arg("short", static_cast<short>(4)).arg("float", 0.5F);
    span.arg("size", sizeof buffer).arg("huge", std::numeric_limits<std::uint64_t>::max());
    span.arg("literal", "text").arg("array", buffer).arg("pointer", &buffer[1]);
    span.arg(opscope::Name::key("string"), std::string("owned"));
}

void use_runtime_names()
{
    static char blocks[2];
    const opscope::Memory memory("cpu/0");
    opscope::Span layer(opscope::Name::layer("net.fc"));
    opscope::Span custom(opscope::Name::custom_op("Mine", "cpu/0", OPSCOPE_BACKWARD));
    {
        opscope::MemoryScope scope("inner:");
        memory.allocated(&blocks[0], 1);
    }
    memory.allocated(&blocks[1], 2, 512, true, opscope::Name::key("label"));
    memory.freed(&blocks[0]);
}

void use_jobs()
{
    const opscope::Name name("span", "job"), call("span", "wait"),
        stream = opscope::Name::stream("s");
    const opscope::Job first(name), second(name, stream, &first, 1);
    second.depend_on(first);
    first.begin().end();
    second.report(opscope_now_ns(), opscope_now_ns());
    const opscope::Wait for_job(call, second), for_stream(call, stream), for_all(call);
}

void use_moves()
{
    opscope::Span first(opscope::Name("span", "moved"));
    opscope::Span second(std::move(first));
    opscope::Span replaced("span", "replaced");
    replaced = std::move(second);
    std::thread([](opscope::Span span) { span.end(); }, std::move(replaced)).join();

    opscope::Span early(opscope::Name::op("early", "gpu/1", OPSCOPE_SYMBOLIC));
    early.end();
    early.end();
    opscope_end(opscope::Span(opscope::Name::api("released")).release());
    opscope::Span(opscope::Name::api("runtime", "call")).end();
}

void use_unwinding(const opscope::Task &task)
{
    try {
        auto scope = task.scope();
        opscope::Span span("span", "unwound");
        throw std::runtime_error("the host's own");
    } catch (const std::runtime_error &) {
        opscope::Name("span", "caught").instant();
    }
}

void use_objects()
{
    opscope::Domain domain("domain");
    opscope::Task made(domain, "task");
    opscope::Task task(std::move(made));
    opscope::Frame frame(domain, "frame");
    opscope::Event event("event");
    opscope::Counter counter(domain, "counter");
    CHECK(domain && task && frame && event && counter);
    CHECK(event.start() && event.stop());
    for (int i = 0; i < 3; i++)
        CHECK(frame.scope());
    CHECK(frame.per_second() >= 0);
    CHECK(counter.set(5000000000) && counter.add(-1) && counter.set(0.5) && counter.add(0.25F));
    CHECK(domain.mark("marker"));
    use_unwinding(task);

    const opscope::Name frames("domain", "frames");
    if (frames.is_enabled()) {
        frames.sample(frame.count());
        frames.sample(1.5);
    }
}

} // namespace

int main()
{
    {
        opscope::Recording recording(
            {{"filename", std::string("every_class.json")}, {"profile_all", "true"}});
        CHECK(recording);
        opscope::Recording moved(std::move(recording));
        use_arguments();
        use_moves();
        use_jobs();
        use_runtime_names();
        use_objects();
    }
    CHECK(opscope_get_state() == OPSCOPE_STOPPED);
    auto json = opscope::Stats().render("json", "name", true);
    CHECK(json);
    std::puts(json.get());
    return 0;
}
