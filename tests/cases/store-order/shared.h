enum { DATA = 42 };

// The gap lets a page begin between the two words.
struct box { int low, gap[7], high; };

// Between these two, whoever sees `flag` set must see DATA in the other word.
void share(struct box *box, int *flag), unshare(void);

extern void (*const senders[])(void);
