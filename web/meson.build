web_bundle = files('index.html', 'app.js', 'app.css')
