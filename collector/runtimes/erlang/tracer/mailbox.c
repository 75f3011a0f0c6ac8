#include "collector/runtimes/erlang/tracer/mailbox.h"

#include <stdlib.h>

enum { LONGEST_SEARCH = 256, KEPT_TIMERS = 16, COMPARED = 4 };

// The latest that were set. Most are cancelled, which is not seen.
struct timers {
    struct {
        uint64_t digest, due;
    } set[KEPT_TIMERS];
    unsigned count;
};

void mailbox_init(struct mailbox *mailbox)
{
    *mailbox = (struct mailbox){.lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&mailbox->posted);
    TAILQ_INIT(&mailbox->arrived);
}

static void free_letters(struct letters *letters)
{
    for (struct letter *letter = TAILQ_FIRST(letters), *next; letter; letter = next) {
        next = TAILQ_NEXT(letter, link);
        free(letter);
    }
    TAILQ_INIT(letters);
}

void mailbox_clear(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    free_letters(&mailbox->posted);
    free(mailbox->timers);
    mailbox->timers = NULL;
    mailbox->signal = (struct origin){0};
    pthread_mutex_unlock(&mailbox->lock);
    free_letters(&mailbox->arrived);
    mailbox->length = 0;
}

static struct letter *letter_new(uint64_t digest, const struct origin *origin)
{
    struct letter *letter = malloc(sizeof(*letter));
    if (letter)
        *letter = (struct letter){.digest = digest, .origin = *origin};
    return letter;
}

void mailbox_post(struct mailbox *mailbox, uint64_t digest, const struct origin *origin)
{
    struct letter *letter = letter_new(digest, origin);
    if (!letter)
        return;
    pthread_mutex_lock(&mailbox->lock);
    TAILQ_INSERT_TAIL(&mailbox->posted, letter, link);
    pthread_mutex_unlock(&mailbox->lock);
}

void mailbox_expect_timer(struct mailbox *mailbox, term message, uint64_t due)
{
    pthread_mutex_lock(&mailbox->lock);
    struct timers *timers = mailbox->timers = mailbox->timers ?: calloc(1, sizeof(*timers));
    if (timers)
        timers->set[timers->count++ % KEPT_TIMERS] =
            (typeof(*timers->set)){glance_at(message).digest, due};
    pthread_mutex_unlock(&mailbox->lock);
}

void mailbox_expect_signal(struct mailbox *mailbox, const struct origin *origin)
{
    pthread_mutex_lock(&mailbox->lock);
    if (mailbox->signal.source == FROM_UNKNOWN)
        mailbox->signal = *origin;
    pthread_mutex_unlock(&mailbox->lock);
}

struct origin mailbox_claim_signal(struct mailbox *mailbox, uint32_t sender)
{
    struct origin claimed = {0};
    pthread_mutex_lock(&mailbox->lock);
    if (!sender || mailbox->signal.process == sender) {
        claimed = mailbox->signal;
        mailbox->signal = (struct origin){0};
    }
    pthread_mutex_unlock(&mailbox->lock);
    return claimed;
}

// A letter that many overtake is for a message that was dropped, as a late reply is.
static struct letter *claim_posted(struct mailbox *mailbox, uint64_t digest)
{
    struct letter *found = TAILQ_FIRST(&mailbox->posted);
    for (int i = 0; found && found->digest != digest; i++)
        found = i < LONGEST_SEARCH ? TAILQ_NEXT(found, link) : NULL;
    if (!found)
        return NULL;
    for (struct letter *older = TAILQ_FIRST(&mailbox->posted), *next; older != found;
         older = next) {
        next = TAILQ_NEXT(older, link);
        if (++older->overtaken == LONGEST_SEARCH) {
            TAILQ_REMOVE(&mailbox->posted, older, link);
            free(older);
        }
    }
    TAILQ_REMOVE(&mailbox->posted, found, link);
    return found;
}

// Of the timers with this message, the last that has come due; or 0.
static uint64_t claim_timer(struct timers *timers, term message, uint64_t now)
{
    if (!timers)
        return 0;
    bool is_wrapped = tuple_size(message) == 3 && tuple_element(message, 1) == atoms.timeout;
    uint64_t whole = glance_at(message).digest;
    uint64_t wrapped = is_wrapped ? glance_at(tuple_element(message, 3)).digest : whole;
    uint64_t *latest = NULL;
    for (size_t i = 0; i < KEPT_TIMERS; i++) {
        uint64_t digest = timers->set[i].digest, *due = &timers->set[i].due;
        if ((digest == whole || digest == wrapped) && *due <= now && (!latest || *due > *latest))
            latest = due;
    }
    return latest ? __atomic_exchange_n(latest, 0, __ATOMIC_RELAXED) : 0;
}

static struct origin *add_arrived(struct mailbox *mailbox, struct letter *letter, uint64_t now)
{
    if (!letter)
        return NULL;
    letter->arrived = now;
    TAILQ_INSERT_TAIL(&mailbox->arrived, letter, link);
    mailbox->length++;
    return &letter->origin;
}

struct origin *mailbox_arrive(struct mailbox *mailbox, term message, uint64_t now)
{
    uint64_t digest = glance_at(message).digest;
    pthread_mutex_lock(&mailbox->lock);
    struct letter *letter = claim_posted(mailbox, digest);
    uint64_t due = letter ? 0 : claim_timer(mailbox->timers, message, now);
    pthread_mutex_unlock(&mailbox->lock);
    struct origin other = {.source = due ? FROM_TIMER : FROM_UNKNOWN, .sent = due};
    return add_arrived(mailbox, letter ?: letter_new(digest, &other), now);
}

static const struct queued *message_from(const struct queued *entry)
{
    while (entry && !is_message(entry))
        entry = entry->next;
    return entry;
}

void mailbox_adopt(struct mailbox *mailbox, const struct process *process)
{
    for (const struct queued *entry = message_from(mailbox_oldest(process)); entry;
         entry = message_from(entry->next))
        add_arrived(mailbox, letter_new(glance_at(entry->message).digest, &(struct origin){0}), 0);
}

static bool stands_for(const struct letter *letter, const struct queued *entry)
{
    return entry && letter->digest == glance_at(entry->message).digest;
}

static bool took_the_oldest(const struct mailbox *mailbox, const struct process *process,
                            long count)
{
    const struct letter *letter = TAILQ_FIRST(&mailbox->arrived);
    for (; count; count--)
        letter = TAILQ_NEXT(letter, link);
    const struct queued *entry = message_from(mailbox_oldest(process));
    for (int i = 0; letter && i < COMPARED; i++, letter = TAILQ_NEXT(letter, link)) {
        if (!stands_for(letter, entry))
            return false;
        entry = message_from(entry->next);
    }
    const struct queued *newest = mailbox_newest(process);
    return !letter || !is_message(newest) ||
           stands_for(TAILQ_LAST(&mailbox->arrived, letters), newest);
}

// The first letter whose message is gone, or NULL if that is too far in. Of messages that look
// alike, a `receive` takes the oldest.
static struct letter *first_missing(const struct mailbox *mailbox, const struct process *process)
{
    struct letter *letter = TAILQ_FIRST(&mailbox->arrived), *first_alike = letter;
    const struct queued *entry = message_from(mailbox_oldest(process));
    for (int i = 0; letter && i < LONGEST_SEARCH; i++, letter = TAILQ_NEXT(letter, link)) {
        first_alike = letter->digest == first_alike->digest ? first_alike : letter;
        if (!stands_for(letter, entry))
            return first_alike;
        entry = message_from(entry->next);
    }
    return NULL;
}

// Deep in a long mailbox, only the taking of its newest message is known for certain.
static struct letter *newest_or_unknown(const struct mailbox *mailbox,
                                        const struct process *process)
{
    struct letter *letter = TAILQ_LAST(&mailbox->arrived, letters);
    const struct queued *newest = mailbox_newest(process);
    if (newest && is_message(newest) && stands_for(letter, newest))
        letter->origin.source = FROM_UNKNOWN;
    return letter;
}

void mailbox_settle(struct mailbox *mailbox, const struct process *process, uint64_t woken,
                    letter_handler *handle, void *data)
{
    long left = mailbox->length ? mailbox_length(process) : -1;
    if (left < 0 || left >= mailbox->length)
        return;
    bool in_order = !left || took_the_oldest(mailbox, process, mailbox->length - left);
    struct letters taken = TAILQ_HEAD_INITIALIZER(taken);
    for (; mailbox->length > left; mailbox->length--) {
        struct letter *letter =
            in_order ? TAILQ_FIRST(&mailbox->arrived)
                     : first_missing(mailbox, process) ?: newest_or_unknown(mailbox, process);
        TAILQ_REMOVE(&mailbox->arrived, letter, link);
        if (woken && letter->arrived >= woken) {
            TAILQ_INSERT_HEAD(&taken, letter, link);
            woken = 0;
        } else {
            TAILQ_INSERT_TAIL(&taken, letter, link);
        }
    }
    for (const struct letter *letter = TAILQ_FIRST(&taken); letter;
         letter = TAILQ_NEXT(letter, link))
        handle(letter, data);
    free_letters(&taken);
}
