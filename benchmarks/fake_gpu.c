// Preloaded into a program that runs llama.cpp on the CPU, this makes it behave as on a GPU: a step
// is launched and costs the host nothing, and its logits are there 8 ms later. They are made up,
// by a thread whose id goes into the file $FAKE_GPU_THREAD.pid so that its time can be left out.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define VOCABULARY 128256  // Llama 3's
#define LIKELY 60          // tokens that stand out of each row
#define STEP_NANOSECONDS 8000000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_once_t started = PTHREAD_ONCE_INIT;
static float *due;  // where the running step's logits go, or NULL between steps
static size_t due_rows;
static float noise[VOCABULARY];

static void write_row(float *row) {
    memcpy(row, noise, sizeof noise);
    for (int rank = 0; rank < LIKELY; rank++) {
        row[256 + lrand48() % 20000] = 20 - 0.2f * rank;  // the low ids are the common words
    }
}

static void report_thread(void) {
    char path[4096];
    snprintf(path, sizeof path, "%s.%d", getenv("FAKE_GPU_THREAD"), getpid());
    FILE *file = fopen(path, "w");
    fprintf(file, "%d", gettid());
    fclose(file);
}

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void *run_steps(void *unused) {
    report_thread();
    for (int token = 0; token < VOCABULARY; token++) {
        noise[token] = token < 128000 ? 4 * (drand48() + drand48()) : -20;  // no control tokens
    }
    while (1) {
        pthread_mutex_lock(&lock);
        while (!due) pthread_cond_wait(&changed, &lock);
        pthread_mutex_unlock(&lock);

        long long end = now() + STEP_NANOSECONDS;
        for (size_t row = 0; row < due_rows; row++) write_row(due + row * VOCABULARY);
        long long left = end - now();
        if (left > 0) usleep(left / 1000);

        pthread_mutex_lock(&lock);
        due = NULL;
        pthread_cond_broadcast(&changed);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static void start(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, run_steps, NULL);
}

// What follows replaces ggml's functions of the same names.

int ggml_backend_sched_graph_compute_async(void *sched, void *graph) {
    return 0;  // success
}

void ggml_backend_sched_synchronize(void *sched) {
    pthread_mutex_lock(&lock);
    while (due) pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}

// llama.cpp asks with this for a copy of a step's logits.
void ggml_backend_tensor_get_async(void *backend, void *tensor, void *to, size_t from, size_t size) {
    pthread_once(&started, start);
    pthread_mutex_lock(&lock);
    while (due) pthread_cond_wait(&changed, &lock);
    due = to;
    due_rows = size / sizeof noise;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}
