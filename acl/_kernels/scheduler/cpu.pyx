"""CPU features, from a module that runs on any CPU of its architecture."""

cdef extern from "scheduler/cpu.h":
    void report_features(void (*report)(void *, const char *, int) noexcept, void *context)
    int family_of_amd()
    long long sysctl_number(const char *name)


cdef void collect(void *found, const char *name, int is_present) noexcept:
    if is_present:
        (<list>found).append(name.decode())


def features():
    found = []
    report_features(collect, <void *>found)
    return tuple(found)


def amd_family():
    return family_of_amd()


def system_number(const char *name):
    return sysctl_number(name)
