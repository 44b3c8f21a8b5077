/* Takes 2 MiB of the kernel's memory at each step: semaphores STEPS kept|removed */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sem.h>
#include <unistd.h>

int main(int count, char **words) {
    for (int step = 0; step < atoi(words[1]); step++) {
        int set = semget(IPC_PRIVATE, 32000, 0600);
        if (set < 0) return perror("semget"), 1;
        if (!strcmp(words[2], "removed")) semctl(set, 0, IPC_RMID);
        usleep(30000);
    }
}
