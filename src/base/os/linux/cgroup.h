/* The CPU quota of a container, from cgroups of either version. */
#ifndef BASE_OS_LINUX_CGROUP_H
#define BASE_OS_LINUX_CGROUP_H

/* The least quota of this process's cgroup and of those around it that it can see, rounded up to
 * whole processors. 0 when there is none. */
int cgroup_processors(void);

#endif
