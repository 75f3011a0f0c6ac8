checkout = executable('checkout', 'checkout.c', dependencies: dependency('threads'))
