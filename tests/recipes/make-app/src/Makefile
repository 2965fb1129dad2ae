make-app: main.c
	$(CC) -DCHECKSUM=$(CHECKSUM) '-DNOTE="$(NOTE)"' -o $@ $< -lz

install: make-app
	mkdir -p $(DESTDIR)$(PREFIX)/bin
	cp make-app $(DESTDIR)$(PREFIX)/bin/
