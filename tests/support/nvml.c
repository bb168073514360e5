/* A stand-in libnvidia-ml.so.1. Each call reads the file that STAND_IN_NVML names:
 *
 *   card NUMBER PERCENT BYTES           a PERCENT of -1 is "not supported"
 *   process NUMBER PID PERCENT BYTES
 *   fault CODE                          every call returns it; -1 hangs, and -2 crashes
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef unsigned long long u64;
typedef struct { unsigned pid; u64 used; unsigned gpu_instance, compute_instance; } Process;
typedef struct { unsigned pid; u64 stamp; unsigned sm, memory, encoder, decoder; } Share;
enum { NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, MOST = 1024 };

static int percent, count, shares[MOST];
static u64 used, now;
static Process processes[MOST];

static int load(long card) {
    FILE *file = fopen(getenv("STAND_IN_NVML"), "r");
    char line[200];
    int fault = 0, found = card == 0, number, share;
    unsigned pid;
    u64 size;
    for (count = 0; fgets(line, sizeof line, file);) {
        sscanf(line, "fault %d", &fault);
        if (sscanf(line, "card %d %d %llu", &number, &share, &size) == 3 && number + 1 == card)
            found = 1, percent = share, used = size;
        if (sscanf(line, "process %d %u %d %llu", &number, &pid, &share, &size) == 4
            && number + 1 == card && count < MOST)
            shares[count] = share, processes[count++] = (Process){pid, size, -1, -1};
    }
    fclose(file);
    if (fault == -1)
        return usleep(50000), load(card);
    if (fault == -2)
        raise(SIGKILL);
    return fault ? fault : found ? 0 : NOT_FOUND;
}

int nvmlInitWithFlags(unsigned flags) { return load(0); }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int code) { return "a fault of the stand-in"; }
int nvmlDeviceGetHandleByIndex_v2(unsigned number, long *card) { return load(*card = number + 1); }
int nvmlDeviceGetHandleByUUID(const char *uuid, long *card) { return load(*card = atoi(uuid + 4) + 1); }

int nvmlDeviceGetMemoryInfo(long card, u64 *memory) {
    int status = load(card);
    memory[0] = 80ULL << 30, memory[1] = memory[0] - used, memory[2] = used;
    return status;
}

int nvmlDeviceGetUtilizationRates(long card, unsigned *rates) {
    int status = load(card);
    rates[0] = percent, rates[1] = 0;
    return status ? status : percent < 0 ? NOT_SUPPORTED : 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(long card, unsigned *room, Process *out) {
    int status = load(card), fits = *room >= count;
    for (int n = 0; fits && n < count; n++)
        out[n] = processes[n];
    *room = count;
    return status ? status : fits ? 0 : INSUFFICIENT_SIZE;
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(long card, unsigned *room, Process *out) {
    *room = 0;
    return load(card);
}

int nvmlDeviceGetProcessUtilization(long card, Share *out, unsigned *room, u64 since) {
    int status = load(card), fits = out && *room >= count, busy = 0;
    for (int n = 0; n < count; n++) {
        if (shares[n] < 0)
            return NOT_SUPPORTED;
        if (shares[n] && fits)
            out[busy] = (Share){processes[n].pid, ++now, shares[n]};
        busy += shares[n] > 0;
    }
    *room = fits ? busy : count;
    return status ? status : !busy ? NOT_FOUND : fits ? 0 : INSUFFICIENT_SIZE;
}
