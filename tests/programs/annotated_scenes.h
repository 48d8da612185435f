/* Scenes that are the same in ITT and NVTX. The program first defines prepare(), begin(), end(),
 * start_range(), end_range() and name_this_thread(). */
#pragma once

static void task(const char *name)
{
    begin(name);
    end();
}

#ifdef PLUGIN
/* Leaves a task open, whose name goes with the library. */
void plugin_main(void)
{
    prepare();
    name_this_thread("plugin's thread");
    start_range(0, "plugin's range");
    end_range(0);
    task("plugin's task");
    begin("left open by the plugin");
}
#else
static char **plugin_paths;

static void plugins(void)
{
    for (char **path = plugin_paths; *path; path++) {
        void *library = dlopen(*path, RTLD_NOW);
        require(library);
        ((void (*)(void))dlsym(library, "plugin_main"))();
        require(dlclose(library) == 0 && !dlopen(*path, RTLD_NOW | RTLD_NOLOAD));
        end();
    }
}

static void *end_anothers(void *unused)
{
    name_this_thread("ender");
    end(); /* this thread has pushed nothing */
    end_range(1);
    task("ender's");
    begin("left open by a thread");
    return unused;
}

static void unbalanced(void)
{
    end();
    end_range(5);
    begin("outer");
    start_range(1, "handed over");
    start_range(2, "overlapping");
    on_another_thread(end_anothers);
    end_range(1);
    task("inner");
    end_range(2);
    end_range(2);
    end();
    end();
    start_range(3, "never ended");
}

static void forked(void)
{
    begin("across");
    start_range(1, "range across");
    pid_t child = fork();
    require(child >= 0);
    if (child == 0) {
        end_range(1);
        start_range(1, "child's range");
        task("child's");
        end_range(1);
        end();
        return;
    }
    int status;
    require(waitpid(child, &status, 0) == child && status == 0);
    end_range(1);
    end();
}

static void many_names(void)
{
    char name[2000];
    memset(name, 'x', sizeof name);
    name[sizeof name - 1] = '\0';
    memcpy(name + 511, "\xc3\xa9", 2);
    task(name);
    for (int i = 0; i < MANY; i++) {
        snprintf(name, sizeof name, "batch %d", i);
        task(name);
    }
    task("batch 0");
}

static void leaks(void)
{
    for (int i = 0; i < MANY; i++) {
        start_range(i, "leaked range");
        if (i % 4 == 0)
            begin("leaked task");
    }
    task("after");
    end_range(MANY - 1);
    end_range(0);
}

enum { RACERS = 4, LAPS = 2000 };

static void *race(void *number)
{
    static _Atomic int finished;
    char name[32];
    for (int lap = 0; lap < LAPS; lap++) {
        snprintf(name, sizeof name, "lap %d", lap % 500);
        start_range((uintptr_t)number * LAPS + lap, "range");
        task(name);
    }
    if (++finished == RACERS)
        for (int range = 0; range < RACERS * LAPS; range++)
            end_range(range);
    return NULL;
}

static void racing(void)
{
    pthread_t threads[RACERS];
    for (uintptr_t i = 0; i < RACERS; i++)
        require(pthread_create(&threads[i], NULL, race, (void *)i) == 0);
    for (int i = 0; i < RACERS; i++)
        pthread_join(threads[i], NULL);
}

static void plain(void)
{
    begin("outer");
    task("inner");
    end();
}

static int play(const struct scene *own, int argc, char **argv)
{
    static const struct scene shared[] = {{"plugins", plugins}, {"unbalanced", unbalanced},
                                          {"forked", forked},   {"many_names", many_names},
                                          {"leaks", leaks},     {"racing", racing},
                                          {"plain", plain},     {0}};
    const struct scene *lists[] = {own, shared};
    plugin_paths = argv + 2;
    prepare();
    for (int i = 0; argc > 1 && i < 2; i++)
        for (const struct scene *scene = lists[i]; scene->name; scene++)
            if (strcmp(scene->name, argv[1]) == 0)
                return scene->play(), 0;
    return 2;
}
#endif
