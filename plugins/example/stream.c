/* A stream is a thread that does its queue's jobs in order. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "example.h"

typedef struct Stream {
  pthread_t thread;
  pthread_mutex_t mutex; /* guards what follows */
  pthread_cond_t changed;
  Job *first, *last; /* a job stays in the queue until it has run */
  bool closing;
} Stream;

static void* serve(void* argument) {
  Stream* stream = argument;
  pthread_mutex_lock(&stream->mutex);
  while (stream->first != NULL || !stream->closing) {
    Job* job = stream->first;
    if (job == NULL) {
      pthread_cond_wait(&stream->changed, &stream->mutex);
      continue;
    }
    pthread_mutex_unlock(&stream->mutex);
    job->run(job);
    pthread_mutex_lock(&stream->mutex);
    stream->first = job->next;
    free(job);
    if (stream->first == NULL) pthread_cond_broadcast(&stream->changed);
  }
  pthread_mutex_unlock(&stream->mutex);
  return NULL;
}

static void free_stream(Stream* stream) {
  pthread_cond_destroy(&stream->changed);
  pthread_mutex_destroy(&stream->mutex);
  free(stream);
}

plait_status create_stream(void* device, void** handle) {
  (void)device;
  Stream* stream = calloc(1, sizeof *stream);
  if (stream == NULL) return out_of_memory();
  pthread_mutex_init(&stream->mutex, NULL);
  pthread_cond_init(&stream->changed, NULL);

  /* The thread inherits this mask, so the host program's signals go to its own threads. */
  sigset_t blocked, before;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGSEGV);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  const int error = pthread_create(&stream->thread, NULL, serve, stream);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (error != 0) {
    free_stream(stream);
    return host->fail(PLAIT_DEVICE_ERROR, "cannot start a thread: %s", strerror(error));
  }
  *handle = stream;
  return PLAIT_OK;
}

void enqueue(void* handle, Job* job) {
  Stream* stream = handle;
  job->next = NULL;
  pthread_mutex_lock(&stream->mutex);
  *(stream->first == NULL ? &stream->first : &stream->last->next) = job;
  stream->last = job;
  pthread_cond_broadcast(&stream->changed);
  pthread_mutex_unlock(&stream->mutex);
}

/* No job here can fail. On real hardware, this is where a fault is reported. */
plait_status finish(void* handle) {
  Stream* stream = handle;
  pthread_mutex_lock(&stream->mutex);
  while (stream->first != NULL) pthread_cond_wait(&stream->changed, &stream->mutex);
  pthread_mutex_unlock(&stream->mutex);
  return PLAIT_OK;
}

void destroy_stream(void* handle) {
  Stream* stream = handle;
  pthread_mutex_lock(&stream->mutex);
  stream->closing = true;
  pthread_cond_broadcast(&stream->changed);
  pthread_mutex_unlock(&stream->mutex);
  pthread_join(stream->thread, NULL);
  free_stream(stream);
}

typedef struct Event {
  sem_t reached;
  struct timespec time;
} Event;

typedef struct Marker {
  Job job;
  Event* event;
} Marker;

static void run_marker(Job* job) {
  Event* event = ((Marker*)job)->event;
  clock_gettime(CLOCK_MONOTONIC, &event->time);
  sem_post(&event->reached);
}

plait_status record_event(void* stream, void** handle) {
  Event* event = malloc(sizeof *event);
  Marker* marker = malloc(sizeof *marker);
  if (event == NULL || marker == NULL) {
    free(event);
    free(marker);
    return out_of_memory();
  }
  sem_init(&event->reached, 0, 0);
  *marker = (Marker){{run_marker}, event};
  enqueue(stream, &marker->job);
  *handle = event;
  return PLAIT_OK;
}

static void await(Event* event) {
  while (sem_wait(&event->reached) != 0) {
    /* A signal came first. */
  }
  sem_post(&event->reached);
}

plait_status wait_event(void* handle, int64_t* nanoseconds) {
  Event* event = handle;
  await(event);
  *nanoseconds = event->time.tv_sec * INT64_C(1000000000) + event->time.tv_nsec;
  return PLAIT_OK;
}

void destroy_event(void* handle) {
  Event* event = handle;
  await(event);
  sem_destroy(&event->reached);
  free(event);
}
