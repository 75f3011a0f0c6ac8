// Sleeps in an inlined function, in a callback of qsort. The tests build it in many ways, and find
// the lines by their comments. It includes little, so that it compiles quickly.
#include <stdlib.h>
#include <unistd.h>

static inline __attribute__((always_inline)) void innermost(void)
{
    usleep(50000); // line of innermost
}

static inline __attribute__((always_inline)) void middle(void)
{
    innermost(); // line of middle
}

static int compare(const void *left, const void *right)
{
    middle(); // line of compare
    return *(const int *)left - *(const int *)right;
}

int sort_numbers(void);

__attribute__((noinline)) int sort_numbers(void)
{
    int numbers[] = {1, 0};
    qsort(numbers, 2, sizeof(*numbers), compare); // line of sort_numbers
    return numbers[0];
}

int main(void)
{
    return sort_numbers() ? EXIT_FAILURE : EXIT_SUCCESS; // line of main
}
