// Sleeps in a method of a template in a namespace.
#include <unistd.h>

namespace shop
{
template <typename Item> struct Shelf {
    __attribute__((noinline)) Item restock(Item item)
    {
        return item + usleep(50000);
    }
};
} // namespace shop

int main(int count, char **)
{
    return shop::Shelf<int>().restock(count) - 1;
}
