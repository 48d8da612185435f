#include "analysis/diff_noise.h"

#include <math.h>
#include <stdlib.h>

#define FALSE_ALARM_RATE 0.01 /* for a whole diff, in each direction */
#define MAX_CORRELATION 0.9   /* an estimate from so few batches cannot be trusted further */
#define LEAST_DRIFT 0.01
#define MAX_DRIFT 0.10 /* more scatter than this is taken for a change in most rows */
#define DEVIATIONS_A_MAD 1.4826

enum { LONG_BATCH_COUNT = 20, LEAST_JOINED_COUNT = 10, LEAST_ROWS_TO_FIT = 8 };

static int compare_doubles(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

/* Yuen's: the mean is trimmed, and its variance comes from the values with those that were left
 * out moved to the nearest that was kept. */
static struct estimate trimmed_mean(const double *values, size_t count)
{
    double sorted[DIFF_MAX_BATCHES], clamped[DIFF_MAX_BATCHES];
    memcpy(sorted, values, count * sizeof *values);
    qsort(sorted, count, sizeof *sorted, compare_doubles);
    size_t cut = count / 5, kept = count - 2 * cut;
    double sum = 0, clamped_sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += i >= cut && i < count - cut ? sorted[i] : 0;
        clamped[i] = fmin(fmax(values[i], sorted[cut]), sorted[count - cut - 1]);
        clamped_sum += clamped[i];
    }
    struct estimate estimate = {.mean = sum / (double)kept};
    if (count < DIFF_LEAST_BATCHES)
        return estimate;

    double squares = 0, products = 0, previous = 0;
    for (size_t i = 0; i < count; i++) {
        double deviation = clamped[i] - clamped_sum / (double)count;
        squares += deviation * deviation;
        products += deviation * previous;
        previous = deviation;
    }
    /* Batches that follow their neighbours are worth fewer independent ones. */
    double correlation = squares > 0 ? fmin(fmax(products / squares, 0), MAX_CORRELATION) : 0;
    estimate.variance =
        squares / (double)(kept * (kept - 1)) * (1 + correlation) / (1 - correlation);
    estimate.freedom = kept - 1;
    size_t outliers = MIN(cut, (count + 9) / 10);
    estimate.spread = log((sorted[count - 1 - outliers] + 1) / (sorted[outliers] + 1));
    return estimate;
}

static double size_of(const struct batches *batches)
{
    double size = 0;
    for (size_t i = 0; i < batches->count; i++)
        size += batches->sizes[i];
    return size;
}

static size_t joined_count(const struct batches *batches, const struct batches *other,
                           enum batch_length length)
{
    double size = size_of(batches), other_size = size_of(other);
    double batch_size = other_size / (double)other->count;
    if (length == LONG_BATCHES)
        batch_size = fmax(batch_size, fmin(size, other_size) / LONG_BATCH_COUNT);
    return (size_t)fmin(fmax(round(size / batch_size), LEAST_JOINED_COUNT), (double)batches->count);
}

struct estimate estimate_of(const struct batches *batches, const struct batches *other,
                            enum batch_length length)
{
    size_t count = joined_count(batches, other, length);
    double means[DIFF_MAX_BATCHES] = {0}, sizes[DIFF_MAX_BATCHES] = {0};
    for (size_t i = 0; i < batches->count; i++) {
        means[i * count / batches->count] += batches->sums[i];
        sizes[i * count / batches->count] += batches->sizes[i];
    }
    for (size_t i = 0; i < count; i++)
        means[i] /= sizes[i];
    return trimmed_mean(means, count);
}

/* The chance that Student's t is above sqrt(freedom) * tan(angle): a finite series. */
static double student_tail(double angle, size_t freedom)
{
    bool is_odd = freedom % 2;
    double cosine = cos(angle), term = is_odd ? cosine : 1, sum = 0;
    for (size_t power = is_odd; power + 2 <= freedom; power += 2) {
        sum += term;
        term *= cosine * cosine * (double)(power + 1) / (double)(power + 2);
    }
    double within = is_odd ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
    return (1 - within) / 2;
}

/* The t that chance exceeds, in any of the comparisons, at the false alarm rate. */
static double critical_value(struct noise_model *model, size_t freedom)
{
    if (model->critical[freedom] > 0)
        return model->critical[freedom];
    double tail = FALSE_ALARM_RATE / (double)MAX(model->comparisons, (size_t)1);
    double low = 0, high = M_PI_2;
    for (int i = 0; i < 50; i++) {
        double middle = (low + high) / 2;
        *(student_tail(middle, freedom) > tail ? &low : &high) = middle;
    }
    return model->critical[freedom] = sqrt((double)freedom) * tan(low);
}

double log_ratio(struct estimate a, struct estimate b, double floor)
{
    return log((b.mean + floor) / (a.mean + floor));
}

double noise_of(struct noise_model *model, struct estimate a, struct estimate b, double floor)
{
    double of_a = a.variance / pow(a.mean + floor, 2), of_b = b.variance / pow(b.mean + floor, 2);
    double variance = of_a + of_b + model->drift * model->drift;
    /* Welch's degrees of freedom, with the drift taken as known. */
    double doubt = of_a * of_a / (double)a.freedom + of_b * of_b / (double)b.freedom;
    double most = DIFF_MAX_FREEDOM;
    double freedom = doubt > 0 ? fmin(variance * variance / doubt, most) : most;
    return critical_value(model, (size_t)fmax(freedom, 1)) * sqrt(variance);
}

static double median_of(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

void noise_model_fit(struct noise_model *model, double *log_ratios, size_t count, double spread)
{
    model->drift = LEAST_DRIFT;
    if (count < LEAST_ROWS_TO_FIT)
        return;
    model->shift = median_of(log_ratios, count);
    model->machine = copysign(fmin(fabs(model->shift), spread), model->shift);
    for (size_t i = 0; i < count; i++)
        log_ratios[i] = fabs(log_ratios[i] - model->shift);
    double scatter = DEVIATIONS_A_MAD * median_of(log_ratios, count);
    model->drift = fmin(fmax(scatter, LEAST_DRIFT), MAX_DRIFT);
}
