int main(void)
{
    int tasks = 0;
#pragma omp parallel
#pragma omp single
#pragma omp task
    tasks++;
    return tasks != 1;
}
