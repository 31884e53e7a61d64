// Only the browser knows the server's address, which a proxy may have given a prefix.
for (const root of document.querySelectorAll(".root")) root.textContent = new URL(".", location);
