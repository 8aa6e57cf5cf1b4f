from console.compat.finder import install

install()
