// RAII over opscope.h, which documents each call. C++11, header only, and empty under
// OPSCOPE_DISABLE.
//
// Nothing here throws. A call that can fail returns false, an object that could not be made is
// false, and opscope_last_error() gives the cause. Using such an object is harmless.
#ifndef OPSCOPE_OPSCOPE_HPP
#define OPSCOPE_OPSCOPE_HPP

#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <memory>
#include <type_traits>

#include "opscope.h"

namespace opscope
{
// Distinct symbols, so that one program may have files with the profiler and files without.
#ifdef OPSCOPE_DISABLE
inline namespace disabled
#else
inline namespace enabled
#endif
{

// A string parameter: a C string, or anything with c_str(). It lives only as long as the call.
class Text
{
public:
    Text(const char *text) noexcept : text_(text) {}
    template <class String, class = decltype(std::declval<const String &>().c_str())>
    Text(const String &text) noexcept : text_(text.c_str())
    {
    }
    const char *get() const noexcept { return text_; }

private:
    const char *text_;
};

namespace detail
{

// A number of any C++ type, as one of the two that opscope records.
struct Number {
    template <class T, typename std::enable_if<std::is_integral<T>::value, int>::type = 0>
    Number(T value) noexcept
        : integer(static_cast<std::int64_t>(value)), real(static_cast<double>(value)),
          is_integer(std::is_signed<T>::value || integer >= 0)
    {
    }
    template <class T, typename std::enable_if<std::is_floating_point<T>::value, int>::type = 0>
    Number(T value) noexcept : integer(0), real(static_cast<double>(value)), is_integer(false)
    {
    }

    std::int64_t integer;
    double real;
    bool is_integer; // false too for an unsigned value that would turn negative
};

struct Destroy {
    void operator()(opscope_domain *domain) const noexcept { opscope_domain_destroy(domain); }
    void operator()(opscope_task *task) const noexcept { opscope_task_destroy(task); }
    void operator()(opscope_frame *frame) const noexcept { opscope_frame_destroy(frame); }
    void operator()(opscope_event *event) const noexcept { opscope_event_destroy(event); }
    void operator()(opscope_counter *counter) const noexcept { opscope_counter_destroy(counter); }
    void operator()(opscope_stats *stats) const noexcept { opscope_stats_destroy(stats); }
    void operator()(char *text) const noexcept { std::free(text); }
};

struct Calls {
    static int start(opscope_task *task) noexcept { return opscope_task_start(task); }
    static int start(opscope_frame *frame) noexcept { return opscope_frame_start(frame); }
    static int start(opscope_event *event) noexcept { return opscope_event_start(event); }
    static int stop(opscope_task *task) noexcept { return opscope_task_stop(task); }
    static int stop(opscope_frame *frame) noexcept { return opscope_frame_stop(frame); }
    static int stop(opscope_event *event) noexcept { return opscope_event_stop(event); }
};

struct Stop {
    template <class Handle> void operator()(Handle *handle) const noexcept { Calls::stop(handle); }
};

template <class Handle> class Object
{
public:
    explicit operator bool() const noexcept { return handle_ != nullptr; }
    Handle *get() const noexcept { return handle_.get(); }

protected:
    explicit Object(Handle *handle) noexcept : handle_(handle) {}

private:
    std::unique_ptr<Handle, Destroy> handle_;
};

template <class Handle> class Duration : public Object<Handle>
{
public:
    using Scope = std::unique_ptr<Handle, Stop>;

    bool start() const noexcept { return Calls::start(this->get()) == 0; }
    bool stop() const noexcept { return Calls::stop(this->get()) == 0; }

    // Starts now, and stops when the result is destroyed.
    __attribute__((warn_unused_result)) Scope scope() const noexcept
    {
        return Scope(start() ? this->get() : nullptr);
    }

protected:
    explicit Duration(Handle *handle) noexcept : Object<Handle>(handle) {}
};

} // namespace detail

// An interned name. Making one hashes its strings, so keep it in a static on a hot path.
class Name
{
public:
    explicit Name(opscope_name interned = 0) noexcept : id_(interned) {}
    Name(Text category, Text name) noexcept : id_(opscope_intern(category.get(), name.get())) {}

    static Name op(Text name, Text device = nullptr,
                   opscope_operator_mode mode = OPSCOPE_IMPERATIVE) noexcept
    {
        return Name(opscope_intern_operator(name.get(), device.get(), mode));
    }
    static Name custom_op(Text name, Text device = nullptr,
                          opscope_pass pass = OPSCOPE_FORWARD) noexcept
    {
        return Name(opscope_intern_custom_operator(name.get(), device.get(), pass));
    }
    static Name layer(Text path, opscope_pass pass = OPSCOPE_FORWARD) noexcept
    {
        return Name(opscope_intern_layer(path.get(), pass));
    }
    static Name stream(Text name, opscope_stream_order order = OPSCOPE_IN_ORDER) noexcept
    {
        return Name(opscope_intern_stream(name.get(), order));
    }
    static Name api(Text name) noexcept { return api(nullptr, name); }
    static Name api(Text category, Text name) noexcept
    {
        return Name(opscope_intern_api(category.get(), name.get()));
    }
    static Name key(Text name) noexcept { return Name("", name); }

    opscope_name get() const noexcept { return id_; }
    bool is_enabled() const noexcept { return opscope_enabled(id_); }

    void sample(detail::Number value) const noexcept
    {
        if (value.is_integer)
            opscope_sample(id_, value.integer);
        else
            opscope_sample_double(id_, value.real);
    }
    void instant(opscope_mark_scope scope = OPSCOPE_MARK_THREAD) const noexcept
    {
        opscope_instant(id_, scope);
    }

private:
    opscope_name id_;
};

// From construction to end() or destruction. It may be moved, to another thread too.
class Span
{
public:
    Span() noexcept : span_() {}
    explicit Span(Name name) noexcept : span_(opscope_begin(name.get())) {}
    Span(Text category, Text name) noexcept : Span(Name(category, name)) {}
    explicit Span(opscope_span begun) noexcept : span_(begun) {}
    Span(const Span &) = delete;
    Span &operator=(const Span &) = delete;
    Span(Span &&other) noexcept : span_(other.release()) {}
    Span &operator=(Span &&other) noexcept
    {
        if (this != &other) {
            end();
            span_ = other.release();
        }
        return *this;
    }
    ~Span() { end(); }

    // Whether it is being recorded: if not, costly arguments need not be worked out.
    explicit operator bool() const noexcept { return span_.opaque[0] != 0; }

    // The value is a bool, an integer, a floating-point number or a string.
    template <class Value> Span &arg(Name key, const Value &value) noexcept
    {
        if (*this)
            attach(key.get(), value, std::is_same<Value, bool>());
        return *this;
    }
    template <class Value> Span &arg(Text key, const Value &value) noexcept
    {
        return *this ? arg(Name::key(key), value) : *this;
    }

    void end() noexcept { opscope_end(release()); }

    // Leaves it to the caller to call opscope_end().
    opscope_span release() noexcept
    {
        opscope_span released = span_;
        span_ = opscope_span();
        return released;
    }

private:
    // The tag keeps pointers and numbers from converting to bool.
    void attach(opscope_name key, bool value, std::true_type) const noexcept
    {
        opscope_arg_bool(span_, key, value);
    }
    void attach(opscope_name key, detail::Number value, std::false_type) const noexcept
    {
        if (value.is_integer)
            opscope_arg_int(span_, key, value.integer);
        else
            opscope_arg_double(span_, key, value.real);
    }
    void attach(opscope_name key, Text value, std::false_type) const noexcept
    {
        opscope_arg_string(span_, key, value.get());
    }

    opscope_span span_;
};

// Making one submits it. It is a value, and may be copied to the thread that runs it.
class Job
{
public:
    Job() noexcept : job_() {}
    explicit Job(Name name, Name stream = Name(), const Job *after = nullptr,
                 size_t count = 0) noexcept
        : job_(opscope_job_submit(name.get(), stream.get(), after ? &after->job_ : nullptr, count))
    {
    }

    void depend_on(const Job &other) const noexcept { opscope_job_depend(job_, other.job_); }
    Span begin() const noexcept { return Span(opscope_job_begin(job_)); }
    void report(int64_t start_ns, int64_t end_ns) const noexcept
    {
        opscope_job_report(job_, start_ns, end_ns);
    }

private:
    friend class Wait;
    opscope_job job_;
};

// A blocking call, until it is destroyed: for some jobs, for a stream, or else for everything.
class Wait
{
public:
    Wait(Name call, const Job *jobs, size_t count) noexcept
        : wait_(opscope_wait_begin(call.get(), jobs ? &jobs->job_ : nullptr, count))
    {
    }
    Wait(Name call, const Job &job) noexcept : Wait(call, &job, 1) {}
    Wait(Name call, Name stream) noexcept
        : wait_(opscope_wait_begin_stream(call.get(), stream.get()))
    {
    }
    explicit Wait(Name call) noexcept : wait_(opscope_wait_begin_all(call.get())) {}
    Wait(const Wait &) = delete;
    Wait &operator=(const Wait &) = delete;
    ~Wait() { opscope_wait_end(wait_); }

private:
    opscope_wait wait_;
};

// What an allocator reports to, for one device.
class Memory
{
public:
    explicit Memory(Text device) noexcept : id_(opscope_intern_memory(device.get())) {}

    void allocated(const void *address, size_t requested, size_t actual = 0, bool from_pool = false,
                   Name label = Name()) const noexcept
    {
        opscope_allocated(id_, address, requested, actual, from_pool, label.get());
    }
    void freed(const void *address, bool to_pool = false) const noexcept
    {
        opscope_freed(id_, address, to_pool);
    }

private:
    opscope_name id_;
};

// Owns the blocks that its thread allocates while it lives. It stays on that thread.
class MemoryScope
{
public:
    explicit MemoryScope(Name scope) noexcept : outer_(opscope_set_memory_scope(scope.get())) {}
    explicit MemoryScope(Text scope) noexcept : MemoryScope(Name::key(scope)) {}
    MemoryScope(const MemoryScope &) = delete;
    MemoryScope &operator=(const MemoryScope &) = delete;
    ~MemoryScope() { opscope_set_memory_scope(outer_); }

private:
    opscope_name outer_;
};

class Domain : public detail::Object<opscope_domain>
{
public:
    explicit Domain(Text name) noexcept : Object(opscope_domain_create(name.get())) {}

    bool mark(Text name, opscope_mark_scope scope = OPSCOPE_MARK_PROCESS) const noexcept
    {
        return opscope_mark(get(), name.get(), scope) == 0;
    }
};

class Task : public detail::Duration<opscope_task>
{
public:
    Task(const Domain &domain, Text name) noexcept
        : Duration(opscope_task_create(domain.get(), name.get()))
    {
    }
};

class Frame : public detail::Duration<opscope_frame>
{
public:
    Frame(const Domain &domain, Text name) noexcept
        : Duration(opscope_frame_create(domain.get(), name.get()))
    {
    }

    std::uint64_t count() const noexcept
    {
        std::uint64_t stopped = 0;
        opscope_frame_rate(get(), &stopped, nullptr);
        return stopped;
    }
    double per_second() const noexcept
    {
        double rate = 0;
        opscope_frame_rate(get(), nullptr, &rate);
        return rate;
    }
};

class Event : public detail::Duration<opscope_event>
{
public:
    explicit Event(Text name) noexcept : Duration(opscope_event_create(name.get())) {}
};

class Counter : public detail::Object<opscope_counter>
{
public:
    Counter(const Domain &domain, Text name) noexcept
        : Object(opscope_counter_create(domain.get(), name.get()))
    {
    }

    bool set(detail::Number value) const noexcept
    {
        return (value.is_integer ? opscope_counter_set(get(), value.integer)
                                 : opscope_counter_set_double(get(), value.real)) == 0;
    }
    bool add(detail::Number delta) const noexcept
    {
        return (delta.is_integer ? opscope_counter_add(get(), delta.integer)
                                 : opscope_counter_add_double(get(), delta.real)) == 0;
    }
};

// A copy of the program's statistics.
class Stats : public detail::Object<opscope_stats>
{
public:
    using Rendered = std::unique_ptr<char, detail::Destroy>;

    explicit Stats(bool reset = false) noexcept : Object(opscope_stats_take(reset)) {}

    // Null on failure.
    Rendered render(Text format = nullptr, Text sort_by = nullptr,
                    bool ascending = false) const noexcept
    {
        return Rendered(opscope_stats_render(get(), format.get(), sort_by.get(), ascending));
    }
};

struct Setting {
    Text key;
    Text value;
};

// Applies the settings and starts recording, then stops when destroyed. The settings stay.
class Recording
{
public:
    Recording() noexcept : running_(opscope_start() == 0) {}
    explicit Recording(std::initializer_list<Setting> settings) noexcept
        : running_(apply(settings) && opscope_start() == 0)
    {
    }
    Recording(const Recording &) = delete;
    Recording &operator=(const Recording &) = delete;
    Recording(Recording &&other) noexcept : running_(other.running_) { other.running_ = false; }
    Recording &operator=(Recording &&) = delete; // there is one capture, so never two to swap
    ~Recording() { stop(); }

    explicit operator bool() const noexcept { return running_; }

    // Stops early, and tells whether the file was written.
    bool stop() noexcept
    {
        bool was_running = running_;
        running_ = false;
        return was_running && opscope_stop() == 0;
    }

private:
    static bool apply(std::initializer_list<Setting> settings) noexcept
    {
        for (const Setting &setting : settings)
            if (opscope_set(setting.key.get(), setting.value.get()) != 0)
                return false;
        return true;
    }

    bool running_;
};

} // namespace enabled, or disabled
} // namespace opscope

#endif
