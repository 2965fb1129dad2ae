make-app: main.c
	$(CC) -DCHECKSUM=$(CHECKSUM) '-DNOTE="$(NOTE)"' -c $<
	ar rcs main.a main.o
	$(CC) -o $@ main.a -lz

install: make-app
	mkdir -p $(DESTDIR)$(PREFIX)/bin
	cp make-app $(DESTDIR)$(PREFIX)/bin/
